// The base of the array classes, and the members that they share.
#include <Object.mqh>

#pragma python "neuronet.mql5.runtime.standard"
class CArray : public CObject
  {
protected:
   int m_step_resize, m_data_total, m_data_max, m_sort_mode;
   virtual void QuickSort(int first, int last, const int mode = 0);
   int Minimum(const void &data[], int start, int count) const __python(MinimumOf);
   int Maximum(const void &data[], int start, int count) const __python(MaximumOf);
public:
   CArray();
   int Step() const;
   bool Step(int step) __python(SetStep);
   int Total() const;
   int Available() const;
   int Max() const;
   bool IsSorted(int mode = 0) const;
   int SortMode() const;
   void Clear();
   void Sort(int mode = 0);
   virtual bool Save(const int file);
   virtual bool Load(const int file);
  };

// For an array class `Self`, whose elements are passed as `Element` and searched for as `Wanted`.
#define __SEQUENCE_MEMBERS(Self, Element, Wanted) \
protected: \
   virtual void QuickSort(int first, int last, const int mode = 0); \
   int QuickSearch(Wanted element) const; \
public: \
   Self(); \
   virtual int Type() const; \
   virtual bool Save(const int file); \
   virtual bool Load(const int file); \
   bool Reserve(int count); \
   bool Resize(int size); \
   bool Shutdown(); \
   Element At(int index) const; \
   bool Add(Element element); \
   bool Insert(Element element, int position); \
   bool InsertSort(Element element); \
   bool Update(int index, Element element); \
   bool Shift(int index, int shift); \
   bool Delete(int index); \
   bool DeleteRange(int first, int last); \
   bool AddArray(const Self *source); \
   bool InsertArray(const Self *source, int position); \
   bool AssignArray(const Self *source); \
   bool CompareArray(const Self *other) const; \
   int Search(Wanted element) const; \
   int SearchGreat(Wanted element) const; \
   int SearchLess(Wanted element) const; \
   int SearchGreatOrEqual(Wanted element) const; \
   int SearchLessOrEqual(Wanted element) const; \
   int SearchFirst(Wanted element) const; \
   int SearchLast(Wanted element) const;

#define __VALUE_ARRAY_MEMBERS(Self, T) \
protected: \
   T m_data[]; \
   __SEQUENCE_MEMBERS(Self, T, T) \
   T operator[](int index) const; \
   bool AddArray(const T &source[]); \
   bool InsertArray(const T &source[], int position); \
   bool AssignArray(const T &source[]); \
   bool CompareArray(const T &other[]) const; \
   int SearchLinear(T element) const;
