// Mathematics. Each function also has its name from C, and most take a vector or a matrix too.
enum ENUM_FP_CLASS { FP_SUBNORMAL, FP_ZERO, FP_NORMAL, FP_INFINITE, FP_NAN };

#define __OF_ONE(name, target) \
   double name(double x) __python(target); \
   template<typename T> vector<T> name(const vector<T> &x) __python(target); \
   template<typename T> matrix<T> name(const matrix<T> &x) __python(target);
#define __OF_TWO(name, target) \
   double name(double x, double y) __python(target); \
   template<typename T> vector<T> name(const vector<T> &x, double y) __python(target); \
   template<typename T> matrix<T> name(const matrix<T> &x, double y) __python(target); \
   template<typename T> vector<T> name(const vector<T> &x, const vector<T> &y) __python(target); \
   template<typename T> matrix<T> name(const matrix<T> &x, const matrix<T> &y) __python(target);
#define __ABSOLUTE(name) \
   __OF_ONE(name, MathAbs) \
   int name(int x) __python(MathAbsInt); \
   long name(long x) __python(MathAbsLong); \
   uint name(uint x) __python(MathAbs); \
   ulong name(ulong x) __python(MathAbs); \
   float name(float x) __python(MathAbs);
#define __EXTREME(name, target) \
   int name(int x, int y) __python(target); \
   uint name(uint x, uint y) __python(target); \
   long name(long x, long y) __python(target); \
   ulong name(ulong x, ulong y) __python(target); \
   datetime name(datetime x, datetime y) __python(target); \
   float name(float x, float y) __python(target); \
   double name(double x, double y) __python(target); \
   string name(string x, string y) __python(target);

#pragma python "neuronet.mql5.runtime.maths"
__OF_ONE(MathSqrt, MathSqrt) __OF_ONE(sqrt, MathSqrt)
__OF_ONE(MathExp, MathExp) __OF_ONE(exp, MathExp)
__OF_ONE(MathExpm1, MathExpm1) __OF_ONE(expm1, MathExpm1)
__OF_ONE(MathLog, MathLog) __OF_ONE(log, MathLog)
__OF_ONE(MathLog10, MathLog10) __OF_ONE(log10, MathLog10)
__OF_ONE(MathLog1p, MathLog1p) __OF_ONE(log1p, MathLog1p)
__OF_ONE(MathSin, MathSin) __OF_ONE(sin, MathSin)
__OF_ONE(MathCos, MathCos) __OF_ONE(cos, MathCos)
__OF_ONE(MathTan, MathTan) __OF_ONE(tan, MathTan)
__OF_ONE(MathArcsin, MathArcsin) __OF_ONE(asin, MathArcsin)
__OF_ONE(MathArccos, MathArccos) __OF_ONE(acos, MathArccos)
__OF_ONE(MathArctan, MathArctan) __OF_ONE(atan, MathArctan)
__OF_ONE(MathSinh, MathSinh) __OF_ONE(sinh, MathSinh)
__OF_ONE(MathCosh, MathCosh) __OF_ONE(cosh, MathCosh)
__OF_ONE(MathTanh, MathTanh) __OF_ONE(tanh, MathTanh)
__OF_ONE(MathArcsinh, MathArcsinh) __OF_ONE(asinh, MathArcsinh)
__OF_ONE(MathArccosh, MathArccosh) __OF_ONE(acosh, MathArccosh)
__OF_ONE(MathArctanh, MathArctanh) __OF_ONE(atanh, MathArctanh)
__OF_ONE(MathFloor, MathFloor) __OF_ONE(floor, MathFloor)
__OF_ONE(MathCeil, MathCeil) __OF_ONE(ceil, MathCeil)
__OF_ONE(MathRound, MathRound) __OF_ONE(round, MathRound)
__OF_TWO(MathPow, MathPow) __OF_TWO(pow, MathPow)
__OF_TWO(MathMod, MathMod) __OF_TWO(fmod, MathMod)
__OF_TWO(MathArctan2, MathArctan2) __OF_TWO(atan2, MathArctan2)
__ABSOLUTE(MathAbs) __ABSOLUTE(fabs)
__EXTREME(MathMax, MathMax) __EXTREME(fmax, MathMax)
__EXTREME(MathMin, MathMin) __EXTREME(fmin, MathMin)

bool MathIsValidNumber(double x);
ENUM_FP_CLASS MathClassify(double x);
ENUM_FP_CLASS MathClassify(float x) __python(MathClassifyFloat);
ushort MathSwap(ushort x) __python(MathSwapShort);
uint MathSwap(uint x) __python(MathSwapInt);
ulong MathSwap(ulong x) __python(MathSwapLong);
int MathRand();
int rand() __python(MathRand);
void MathSrand(int seed);
void srand(int seed) __python(MathSrand);

#undef __OF_ONE
#undef __OF_TWO
#undef __ABSOLUTE
#undef __EXTREME
