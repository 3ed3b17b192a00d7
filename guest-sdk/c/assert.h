// `zig cc -O2` defines NDEBUG, which would silently remove every assert. This header is found first.
#undef NDEBUG
#include_next <assert.h>
