// An array of pointers that owns its objects, unless FreeMode says otherwise.
#include "Array.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CArrayObj : public CArray
  {
protected:
   CObject *m_data[];
   bool m_free_mode;
   __SEQUENCE_MEMBERS(CArrayObj, CObject *, const CObject *)
   ~CArrayObj();
   bool FreeMode() const;
   void FreeMode(bool owns_objects) __python(SetFreeMode);
   virtual bool CreateElement(const int index);
   CObject *Detach(int index);
   void Clear();
  };
