// Vectors and matrices. T is float or double. Axis 0 gives one value for each column.
enum ENUM_MATRIX_AXIS { AXIS_NONE = -1, AXIS_HORZ, AXIS_VERT };
enum ENUM_VECTOR_NORM { VECTOR_NORM_INF, VECTOR_NORM_MINUS_INF, VECTOR_NORM_P };
enum ENUM_VECTOR_CONVOLVE { VECTOR_CONVOLVE_FULL, VECTOR_CONVOLVE_SAME, VECTOR_CONVOLVE_VALID };
enum ENUM_MATRIX_NORM
  {
   MATRIX_NORM_FROBENIUS, MATRIX_NORM_SPECTRAL, MATRIX_NORM_NUCLEAR, MATRIX_NORM_INF, MATRIX_NORM_P1, MATRIX_NORM_P2,
   MATRIX_NORM_MINUS_INF, MATRIX_NORM_MINUS_P1, MATRIX_NORM_MINUS_P2
  };
enum ENUM_ACTIVATION_FUNCTION
  {
   AF_NONE, AF_ELU, AF_EXP, AF_GELU, AF_HARD_SIGMOID, AF_LINEAR, AF_LRELU, AF_RELU, AF_SELU, AF_SIGMOID, AF_SOFTMAX,
   AF_SOFTPLUS, AF_SOFTSIGN, AF_SWISH, AF_TANH, AF_TRELU
  };
enum ENUM_LOSS_FUNCTION
  {
   LOSS_MSE, LOSS_MAE, LOSS_CCE, LOSS_BCE, LOSS_MAPE, LOSS_MSLE, LOSS_KLD, LOSS_COSINE, LOSS_POISSON, LOSS_HINGE,
   LOSS_SQ_HINGE, LOSS_CAT_HINGE, LOSS_LOG_COSH, LOSS_HUBER
  };

#pragma python "neuronet.mql5.runtime"
template<typename T>
class vector
  {
public:
   static vector<T> Zeros(ulong size);
   static vector<T> Ones(ulong size);
   static vector<T> Full(ulong size, double value);
   bool Init(ulong size);
   bool Resize(ulong size, ulong reserve = 0);
   void Fill(double value);
   bool Assign(const void &array[]);
   bool Assign(const vector<float> &source);
   bool Assign(const vector<double> &source);
   bool Assign(const matrix<float> &source);
   bool Assign(const matrix<double> &source);
   bool Copy(const vector<T> &source);
   bool Swap(vector<T> &other);
   bool Clip(double low, double high);
   ulong HasNan() const;
   ulong ReplaceNan(double value);
   ulong ReplaceToZero(double tolerance);
   ulong Compare(const vector<T> &other, double tolerance) const;
   ulong CompareByDigits(const vector<T> &other, int digits) const;

   ulong Size() const;
   ulong ArgMin() const;
   ulong ArgMax() const;
   T Min() const;
   T Max() const;
   T Ptp() const;
   T Sum() const;
   T Mean() const;
   T Median() const;
   T Std() const;
   T Var() const;
   T Prod(double initial = 1) const;
   T Average(const vector<T> &weights) const;
   T Percentile(int percent) const;
   T Quantile(double share) const;
   vector<T> CumSum() const;
   vector<T> CumProd() const;

   matrix<T> Outer(const vector<T> &other) const;
   matrix<T> Kron(const vector<T> &other) const;
   matrix<T> Kron(const matrix<T> &other) const;
   bool Activation(vector<T> &result, ENUM_ACTIVATION_FUNCTION function) const;
   bool Activation(vector<T> &result, ENUM_ACTIVATION_FUNCTION function, double first, ...) const;
   T Loss(const vector<T> &truth, ENUM_LOSS_FUNCTION function) const;
   T Loss(const vector<T> &truth, ENUM_LOSS_FUNCTION function, double delta) const;

   bool Set(ulong index, double value);
   bool Swap(T &array[]) __python(SwapWithArray);
   vector<T> Concat(const vector<T> &other) const;
   T Std(int ddof) const;
   T Var(int ddof) const;
   T Dot(const vector<T> &other) const;
   T MatMul(const vector<T> &other) const;
   vector<T> MatMul(const matrix<T> &other) const;
   T Norm(ENUM_VECTOR_NORM norm, int power = 2) const;
   T CorrCoef(const vector<T> &other) const;
   matrix<T> Cov(const vector<T> &other, int ddof = 1) const;
   vector<T> Convolve(const vector<T> &other, ENUM_VECTOR_CONVOLVE mode) const;
   vector<T> Correlate(const vector<T> &other, ENUM_VECTOR_CONVOLVE mode) const;
  };

template<typename T>
class matrix
  {
public:
   static matrix<T> Zeros(ulong rows, ulong columns);
   static matrix<T> Ones(ulong rows, ulong columns);
   static matrix<T> Full(ulong rows, ulong columns, double value);
   bool Init(ulong rows, ulong columns);
   bool Resize(ulong rows, ulong columns, ulong reserve = 0);
   void Fill(double value);
   bool Assign(const void &array[]);
   bool Assign(const vector<float> &source);
   bool Assign(const vector<double> &source);
   bool Assign(const matrix<float> &source);
   bool Assign(const matrix<double> &source);
   bool Copy(const matrix<T> &source);
   bool Swap(matrix<T> &other);
   bool Clip(double low, double high);
   ulong HasNan() const;
   ulong ReplaceNan(double value);
   ulong ReplaceToZero(double tolerance);
   ulong Compare(const matrix<T> &other, double tolerance) const;
   ulong CompareByDigits(const matrix<T> &other, int digits) const;

   ulong Size() const;
   ulong ArgMin() const;
   ulong ArgMax() const;
   T Min() const;
   T Max() const;
   T Ptp() const;
   T Sum() const;
   T Mean() const;
   T Median() const;
   T Std() const;
   T Var() const;
   T Prod(double initial = 1) const;
   T Average(const matrix<T> &weights) const;
   T Percentile(int percent) const;
   T Quantile(double share) const;
   vector<T> CumSum() const;
   vector<T> CumProd() const;

   matrix<T> Outer(const matrix<T> &other) const;
   matrix<T> Kron(const vector<T> &other) const;
   matrix<T> Kron(const matrix<T> &other) const;
   bool Activation(matrix<T> &result, ENUM_ACTIVATION_FUNCTION function) const;
   bool Activation(matrix<T> &result, ENUM_ACTIVATION_FUNCTION function, double first, ...) const;
   T Loss(const matrix<T> &truth, ENUM_LOSS_FUNCTION function) const;
   bool Activation(matrix<T> &result, ENUM_ACTIVATION_FUNCTION function, ENUM_MATRIX_AXIS axis, ...) const
      __python(ActivationAlong);

   static matrix<T> Identity(ulong rows, ulong columns);
   static matrix<T> Eye(ulong rows, ulong columns, int diagonal = 0);
   static matrix<T> Tri(ulong rows, ulong columns, int diagonal = 0);
   void Identity() __python(SetIdentity);
   ulong Rows() const;
   ulong Cols() const;
   vector<T> Row(ulong row) const;
   vector<T> Col(ulong column) const;
   vector<T> Diag(int diagonal = 0) const;
   T Flat(ulong index) const;
   bool Row(const vector<T> &values, ulong row) __python(SetRow);
   bool Col(const vector<T> &values, ulong column) __python(SetCol);
   bool Diag(const vector<T> &values, int diagonal = 0) __python(SetDiag);
   bool Flat(ulong index, double value) __python(SetFlat);
   bool SwapRows(ulong first, ulong second);
   bool SwapCols(ulong first, ulong second);
   bool Reshape(ulong rows, ulong columns);
   matrix<T> Transpose() const;
   matrix<T> TriL(int diagonal = 0) const;
   matrix<T> TriU(int diagonal = 0) const;
   vector<T> Concat(const matrix<T> &other) const;
   matrix<T> Concat(const matrix<T> &other, int axis) const;
   bool Split(ulong parts, int axis, matrix<T> &result[]) const;
   bool Split(const ulong &sizes[], int axis, matrix<T> &result[]) const;
   bool Hsplit(ulong parts, matrix<T> &result[]) const;
   bool Hsplit(const ulong &sizes[], matrix<T> &result[]) const;
   bool Vsplit(ulong parts, matrix<T> &result[]) const;
   bool Vsplit(const ulong &sizes[], matrix<T> &result[]) const;

   vector<T> ArgMin(int axis) const;
   vector<T> ArgMax(int axis) const;
   vector<T> Min(int axis) const;
   vector<T> Max(int axis) const;
   vector<T> Ptp(int axis) const;
   vector<T> Sum(int axis) const;
   vector<T> Mean(int axis) const;
   vector<T> Median(int axis) const;
   vector<T> Std(int axis, int ddof = 0) const;
   vector<T> Var(int axis, int ddof = 0) const;
   vector<T> Prod(int axis, double initial = 1) const __python(ProdAlong);
   vector<T> Average(const matrix<T> &weights, int axis) const;
   vector<T> Percentile(int percent, int axis) const;
   vector<T> Quantile(double share, int axis) const;
   matrix<T> CumSum(int axis) const;
   matrix<T> CumProd(int axis) const;

   matrix<T> MatMul(const matrix<T> &other) const;
   vector<T> MatMul(const vector<T> &other) const;
   matrix<T> Inner(const matrix<T> &other) const;
   matrix<T> Power(int power) const;
   matrix<T> CorrCoef(bool variables_in_rows = true) const;
   matrix<T> Cov(bool variables_in_rows = true, int ddof = 1) const;
   T Trace() const;
   T Det() const;
   int Rank() const;
   T Norm(ENUM_MATRIX_NORM norm) const;
   T Cond(ENUM_MATRIX_NORM norm) const;
   matrix<T> Inv() const;
   matrix<T> PInv() const;
   vector<T> Solve(const vector<T> &right_side) const;
   vector<T> LstSq(const vector<T> &right_side) const;
   bool Cholesky(matrix<T> &lower) const;
   bool SVD(matrix<T> &left, matrix<T> &right, vector<T> &singular_values) const;
  };
