// Arrays. A parameter of type void takes any type.
const int ARRAYPRINT_HEADER = 1, ARRAYPRINT_INDEX = 2, ARRAYPRINT_LIMIT = 4, ARRAYPRINT_ALIGN = 8;

#pragma python "neuronet.mql5.runtime.array_functions"
int ArraySize(const void &array[]);
int ArrayRange(const void &array[], int dimension);
bool ArrayIsDynamic(const void &array[]);
bool ArrayIsSeries(const void &array[]);
bool ArrayGetAsSeries(const void &array[]);
bool ArraySetAsSeries(const void &array[], bool series);
int ArrayResize(void &array[], int rows, int reserve = 0);
void ArrayFree(void &array[]);
int ArrayInitialize(void &array[], void value);
void ArrayFill(void &array[], int start, int count, void value);
int ArrayCopy(void &target[], const void &source[], int to = 0, int start = 0, int count = WHOLE_ARRAY);
bool ArrayInsert(void &target[], const void &source[], uint to, uint start = 0, uint count = WHOLE_ARRAY);
bool ArrayRemove(void &array[], uint start, uint count = WHOLE_ARRAY);
bool ArrayReverse(void &array[], uint start = 0, uint count = WHOLE_ARRAY);
bool ArraySort(void &array[]);
bool ArraySwap(void &first[], void &second[]);
int ArrayMaximum(const void &array[], int start = 0, int count = WHOLE_ARRAY);
int ArrayMinimum(const void &array[], int start = 0, int count = WHOLE_ARRAY);
int ArrayBsearch(const void &array[], void value);
int ArrayCompare(const void &first[], const void &second[], int start1 = 0, int start2 = 0, int count = WHOLE_ARRAY);

#pragma python "neuronet.mql5.runtime.array_print"
void ArrayPrint(const void &array[], int digits = -1, string separator = NULL, ulong start = 0,
                ulong count = WHOLE_ARRAY, ulong flags = 15);
