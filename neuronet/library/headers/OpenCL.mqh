// Our COpenCL, which neuronet/library/opencl.py carries out.
#pragma python "neuronet.library.opencl"

class COpenCL
  {
protected:
   int    m_context;
   int    m_program;
   string m_kernel_names[];
   int    m_kernels[];
   int    m_kernels_total;
   int    m_buffers[];
   int    m_buffers_total;

public:
          COpenCL(void);
         ~COpenCL(void);
   bool   Initialize(const string program, const bool show_log = true);
   void   Shutdown(void);
   bool   ContextCreate(const int device = CL_USE_ANY);
   void   ContextClean(void);
   bool   ProgramCreate(const string program, const bool show_log = true);
   void   ProgramDelete(void);
   int    GetContext(void) const;
   int    GetProgram(void) const;
   bool   SupportDouble(void) const;
   long   GetDeviceInfoInteger(ENUM_OPENCL_PROPERTY_INTEGER property);
   long   GetKernelInfoInteger(const int kernel, ENUM_OPENCL_PROPERTY_INTEGER property);
   bool   GetGlobalMemorySize(long &size);
   bool   GetLocalMemorySize(long &size);
   bool   GetMaxWorkgroupSize(long &size);

   bool   SetKernelsCount(const int count);
   bool   KernelCreate(const int kernel, const string name);
   bool   KernelFree(const int kernel);
   int    GetKernel(const int kernel) const;
   string GetKernelName(const int kernel) const;

   bool   SetBuffersCount(const int count);
   bool   BufferCreate(const int buffer, const uint bytes, const uint flags);
   bool   BufferFree(const int buffer);
   bool   BufferFromArray(const int buffer, void &data[], const uint start, const uint count, const uint flags);
   bool   BufferRead(const int buffer, void &data[], const uint buffer_offset, const uint start, const uint count);
   bool   BufferWrite(const int buffer, void &data[], const uint buffer_offset, const uint start, const uint count);
   template<typename T> bool BufferFromVector(const int buffer, vector<T> &data, const uint flags);
   template<typename T> bool BufferFromMatrix(const int buffer, matrix<T> &data, const uint flags) __python(BufferFromVector);
   template<typename T> bool BufferToVector(const int buffer, vector<T> &data, const ulong size = 0xFFFFFFFFFFFFFFFF);
   template<typename T> bool BufferToMatrix(const int buffer, matrix<T> &data, const ulong rows = 0xFFFFFFFFFFFFFFFF, const ulong columns = 0xFFFFFFFFFFFFFFFF);

   bool   SetArgument(const int kernel, const int index, bool value) __python(set_byte);
   bool   SetArgument(const int kernel, const int index, char value) __python(set_byte);
   bool   SetArgument(const int kernel, const int index, uchar value) __python(set_byte);
   bool   SetArgument(const int kernel, const int index, short value) __python(set_short);
   bool   SetArgument(const int kernel, const int index, ushort value) __python(set_short);
   bool   SetArgument(const int kernel, const int index, int value) __python(set_int);
   bool   SetArgument(const int kernel, const int index, uint value) __python(set_int);
   bool   SetArgument(const int kernel, const int index, long value) __python(set_long);
   bool   SetArgument(const int kernel, const int index, ulong value) __python(set_long);
   bool   SetArgument(const int kernel, const int index, float value) __python(set_float);
   bool   SetArgument(const int kernel, const int index, double value) __python(set_double);
   bool   SetArgumentBuffer(const int kernel, const int index, const int buffer);
   bool   SetArgumentLocalMemory(const int kernel, const int index, const int bytes);

   bool   Execute(const int kernel, const int dimensions, const uint &offset[], const uint &size[]);
   bool   Execute(const int kernel, const int dimensions, const uint &offset[], const uint &size[], const uint &group[]);
  };
