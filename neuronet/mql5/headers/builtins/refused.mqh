// What would reach beyond the two file folders.
#pragma unsupported "a program may touch only its two file folders, and never the network"
int WebRequest(string method, string url, ...);
int SocketCreate(uint flags = 0);
bool SocketConnect(int socket, string server, uint port, uint timeout);
bool SocketClose(int socket);
bool SocketIsConnected(int socket);
uint SocketIsReadable(int socket);
bool SocketIsWritable(int socket);
bool SocketTimeouts(int socket, uint send_timeout, uint receive_timeout);
int SocketRead(int socket, void &buffer[], uint length, uint timeout);
int SocketSend(int socket, const void &buffer[], uint length);
bool SocketTlsHandshake(int socket, string host);
int SocketTlsRead(int socket, void &buffer[], uint length);
int SocketTlsReadAvailable(int socket, void &buffer[], uint length);
int SocketTlsSend(int socket, const void &buffer[], uint length);
bool SendMail(string subject, string text);
bool SendNotification(string text);
bool SendFTP(string file, string folder = NULL);
