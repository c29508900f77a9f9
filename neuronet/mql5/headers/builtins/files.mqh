// Files, in the terminal's folder or with FILE_COMMON in the common one.
const int
   FILE_READ = 1, FILE_WRITE = 2, FILE_BIN = 4, FILE_CSV = 8, FILE_TXT = 16, FILE_ANSI = 32, FILE_UNICODE = 64,
   FILE_SHARE_READ = 128, FILE_SHARE_WRITE = 256, FILE_REWRITE = 512, FILE_COMMON = 4096;
const int CHAR_VALUE = 1, SHORT_VALUE = 2, INT_VALUE = 4;
enum ENUM_FILE_POSITION { SEEK_SET, SEEK_CUR, SEEK_END };
enum ENUM_FILE_PROPERTY_INTEGER
  {
   FILE_EXISTS, FILE_CREATE_DATE, FILE_MODIFY_DATE, FILE_ACCESS_DATE, FILE_SIZE, FILE_POSITION, FILE_END,
   FILE_LINE_END, FILE_IS_COMMON, FILE_IS_TEXT, FILE_IS_BINARY, FILE_IS_CSV, FILE_IS_ANSI, FILE_IS_READABLE,
   FILE_IS_WRITABLE
  };

#pragma python "neuronet.mql5.runtime.files"
int FileOpen(string name, int flags, short delimiter = '\t', uint codepage = CP_ACP);
int FileOpen(string name, int flags, string delimiter, uint codepage = CP_ACP);
void FileClose(int handle);
void FileFlush(int handle);
ulong FileSize(int handle);
ulong FileTell(int handle);
bool FileSeek(int handle, long offset, ENUM_FILE_POSITION origin);
bool FileIsEnding(int handle);
bool FileIsLineEnding(int handle);
long FileGetInteger(int handle, ENUM_FILE_PROPERTY_INTEGER property);
long FileGetInteger(string name, ENUM_FILE_PROPERTY_INTEGER property, bool common = false)
   __python(FileGetIntegerByName);
bool FileIsExist(string name, int flags = 0);
bool FileDelete(string name, int flags = 0);
bool FileCopy(string source, int source_flags, string target, int target_flags);
bool FileMove(string source, int source_flags, string target, int target_flags);
long FileFindFirst(string pattern, string &name, int flags = 0);
bool FileFindNext(long search, string &name);
void FileFindClose(long search);
bool FolderCreate(string name, int flags = 0);
bool FolderDelete(string name, int flags = 0);
bool FolderClean(string name, int flags = 0);

#pragma python "neuronet.mql5.runtime.text_files"
uint FileWrite(int handle, string ...);
uint FileWriteString(int handle, string text, int length = -1);
string FileReadString(int handle, int length = -1);
double FileReadNumber(int handle);
datetime FileReadDatetime(int handle);
bool FileReadBool(int handle);

#pragma python "neuronet.mql5.runtime.binary_files"
int FileReadInteger(int handle, int size = INT_VALUE);
long FileReadLong(int handle);
float FileReadFloat(int handle);
double FileReadDouble(int handle);
uint FileReadStruct(int handle, void &structure, int size = -1);
uint FileReadArray(int handle, void &array[], int start = 0, int count = WHOLE_ARRAY);
uint FileWriteInteger(int handle, int value, int size = INT_VALUE);
uint FileWriteLong(int handle, long value);
uint FileWriteFloat(int handle, float value);
uint FileWriteDouble(int handle, double value);
uint FileWriteStruct(int handle, const void &structure, int size = -1);
uint FileWriteArray(int handle, const void &array[], int start = 0, int count = WHOLE_ARRAY);
long FileLoad(string name, void &array[], int flags = 0);
bool FileSave(string name, const void &array[], int flags = 0);
