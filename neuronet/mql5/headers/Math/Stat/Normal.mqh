// The normal distribution.
#define ERR_OK 0
#define ERR_ARGUMENTS_NAN 1
#define ERR_ARGUMENTS_INVALID 2
#define ERR_RESULT_INFINITE 3

#pragma python "neuronet.mql5.runtime.normal"
double MathProbabilityDensityNormal(double x, double mu, double sigma, int &error);
double MathProbabilityDensityNormal(double x, double mu, double sigma, bool logarithm, int &error)
   __python(normal_density);
bool MathProbabilityDensityNormal(const double &x[], double mu, double sigma, double &result[])
   __python(MathProbabilityDensityNormalArray);
bool MathProbabilityDensityNormal(const double &x[], double mu, double sigma, bool logarithm,
   double &result[]) __python(normal_densities);

double MathCumulativeDistributionNormal(double x, double mu, double sigma, int &error);
double MathCumulativeDistributionNormal(double x, double mu, double sigma, bool lower, bool logarithm, int &error)
   __python(normal_probability);
bool MathCumulativeDistributionNormal(const double &x[], double mu, double sigma, double &result[])
   __python(MathCumulativeDistributionNormalArray);
bool MathCumulativeDistributionNormal(const double &x[], double mu, double sigma, bool lower, bool logarithm,
   double &result[]) __python(normal_probabilities);

double MathQuantileNormal(double x, double mu, double sigma, int &error);
double MathQuantileNormal(double x, double mu, double sigma, bool lower, bool logarithm, int &error)
   __python(normal_quantile);
bool MathQuantileNormal(const double &x[], double mu, double sigma, double &result[])
   __python(MathQuantileNormalArray);
bool MathQuantileNormal(const double &x[], double mu, double sigma, bool lower, bool logarithm,
   double &result[]) __python(normal_quantiles);

double MathRandomNonZero();
double MathRandomNormal(double mu, double sigma, int &error);
bool MathRandomNormal(double mu, double sigma, int count, double &result[]) __python(MathRandomNormalArray);
