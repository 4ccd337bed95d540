#include "cpu.h"

#include <unistd.h>

#include "counting.h"

int64_t mx_cache_bytes(int level) {
#ifdef _SC_LEVEL1_DCACHE_SIZE /* only glibc has these */
    const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    return mx_larger(sysconf(names[level - 1]), 0);
#else
    (void)level;
    return 0;
#endif
}
