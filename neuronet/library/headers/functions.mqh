// MQL5's OpenCL functions, as neuronet/library/functions.py carries them out.
#pragma python "neuronet.library.functions"

#define CL_USE_ANY             -1
#define CL_USE_GPU_ONLY        -2
#define CL_USE_CPU_ONLY        -3
#define CL_USE_GPU_DOUBLE_ONLY -4

#define CL_MEM_READ_WRITE      1
#define CL_MEM_WRITE_ONLY      2
#define CL_MEM_READ_ONLY       4
#define CL_MEM_ALLOC_HOST_PTR  16

// The values are OpenCL's own, where it has the property.
enum ENUM_OPENCL_PROPERTY_INTEGER
  {
   CL_DEVICE_COUNT = 1, CL_BUFFER_SIZE = 2,
   CL_DEVICE_TYPE = 0x1000, CL_DEVICE_VENDOR_ID = 0x1001, CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
   CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004, CL_DEVICE_MAX_CLOCK_FREQUENCY = 0x100C,
   CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F, CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
   CL_KERNEL_WORK_GROUP_SIZE = 0x11B0, CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2, CL_KERNEL_PRIVATE_MEM_SIZE = 0x11B4
  };
enum ENUM_OPENCL_PROPERTY_STRING
  {
   CL_ERROR_DESCRIPTION = 3,
   CL_DEVICE_NAME = 0x102B, CL_DEVICE_VENDOR = 0x102C, CL_DRIVER_VERSION = 0x102D, CL_DEVICE_VERSION = 0x102F,
   CL_DEVICE_EXTENSIONS = 0x1030
  };

int  CLContextCreate(int device = CL_USE_ANY);
void CLContextFree(int context) __python(free);
int  CLProgramCreate(int context, const string source);
int  CLProgramCreate(int context, const string source, string &build_log);
void CLProgramFree(int program) __python(free);
int  CLKernelCreate(int program, const string name);
void CLKernelFree(int kernel) __python(free);
int  CLBufferCreate(int context, uint size, uint flags);
void CLBufferFree(int buffer) __python(free);
long CLGetInfoInteger(int handle, ENUM_OPENCL_PROPERTY_INTEGER property);
bool CLGetInfoString(int handle, ENUM_OPENCL_PROPERTY_STRING property, string &value);
int  CLExecutionStatus(int kernel);

uint CLBufferWrite(int buffer, const void &data[], uint buffer_offset = 0, uint data_offset = 0, uint count = 0xFFFFFFFF);
uint CLBufferRead(int buffer, void &data[], uint buffer_offset = 0, uint data_offset = 0, uint count = 0xFFFFFFFF);
template<typename T> bool CLBufferWrite(int buffer, uint offset, const vector<T> &data) __python(write_values);
template<typename T> bool CLBufferWrite(int buffer, uint offset, const matrix<T> &data) __python(write_values);
template<typename T> bool CLBufferRead(int buffer, uint offset, vector<T> &data, ulong size = 0xFFFFFFFFFFFFFFFF) __python(read_vector);
template<typename T> bool CLBufferRead(int buffer, uint offset, matrix<T> &data, ulong rows = 0xFFFFFFFFFFFFFFFF, ulong columns = 0xFFFFFFFFFFFFFFFF) __python(read_matrix);

// A number reaches the kernel as the bytes of its own type, whatever the kernel declares.
bool CLSetKernelArg(int kernel, uint index, bool value) __python(set_byte);
bool CLSetKernelArg(int kernel, uint index, char value) __python(set_byte);
bool CLSetKernelArg(int kernel, uint index, uchar value) __python(set_byte);
bool CLSetKernelArg(int kernel, uint index, short value) __python(set_short);
bool CLSetKernelArg(int kernel, uint index, ushort value) __python(set_short);
bool CLSetKernelArg(int kernel, uint index, int value) __python(set_int);
bool CLSetKernelArg(int kernel, uint index, uint value) __python(set_int);
bool CLSetKernelArg(int kernel, uint index, long value) __python(set_long);
bool CLSetKernelArg(int kernel, uint index, ulong value) __python(set_long);
bool CLSetKernelArg(int kernel, uint index, float value) __python(set_float);
bool CLSetKernelArg(int kernel, uint index, double value) __python(set_double);
bool CLSetKernelArgMem(int kernel, uint index, int buffer);
bool CLSetKernelArgMemLocal(int kernel, uint index, ulong size);

bool CLExecute(int kernel);
bool CLExecute(int kernel, uint dimensions, const uint &offset[], const uint &size[]);
bool CLExecute(int kernel, uint dimensions, const uint &offset[], const uint &size[], const uint &group[]);

// These two are not MQL5's. They stand in for the library's constants, so that one translation serves any values.
float  NeuroNetFloatConstant(const string name) __python(float_constant);
double NeuroNetDoubleConstant(const string name) __python(double_constant);
