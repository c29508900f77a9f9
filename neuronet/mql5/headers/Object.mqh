// The base of the standard classes.
#include "StdLibErr.mqh"

#pragma python "neuronet.mql5.runtime.standard"
class CObject
  {
public:
   CObject();
   CObject *Prev() const;
   CObject *Next() const;
   void Prev(CObject *node) __python(SetPrev);
   void Next(CObject *node) __python(SetNext);
   virtual bool Save(const int file);
   virtual bool Load(const int file);
   virtual int Type() const;
   virtual int Compare(const CObject *node, const int mode = 0) const;
  };
