// The codes that the standard classes give to SetUserError.
const int
   ERR_USER_INVALID_HANDLE = 1, ERR_USER_INVALID_BUFF_NUM = 2, ERR_USER_ITEM_NOT_FOUND = 3,
   ERR_USER_ARRAY_IS_EMPTY = 1000;
