// The Makefile builds this with -fno-exceptions and -fno-rtti.
#ifdef __cpp_exceptions
#error "exceptions are on"
#endif

#include "cpp_commands.cpp"
