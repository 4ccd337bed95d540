#include "cpu.h"

#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "counting.h"

bool mx_is_amd(void) {
#ifdef __x86_64__
    unsigned vendor;
    return __get_cpuid_max(0, &vendor) && vendor == signature_AMD_ebx;
#else
    return false;
#endif
}

int64_t mx_cache_bytes(int level) {
#ifdef _SC_LEVEL1_DCACHE_SIZE /* only glibc has these */
    const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    return mx_larger(sysconf(names[level - 1]), 0);
#else
    (void)level;
    return 0;
#endif
}
