/* The entry points of the OpenMP runtime that oneDNN is linked to.
 *
 * They are declared here, and no pragma is used, because a compiler's own
 * -fopenmp may bring a second runtime with a second pool of threads. */
#ifndef MX_OPENMP_H
#define MX_OPENMP_H

enum { MX_OMP_PAUSE_SOFT = 1 };

int omp_get_dynamic(void);
int omp_get_max_active_levels(void);
int omp_get_max_threads(void);
int omp_get_num_procs(void);
int omp_get_num_threads(void);
int omp_get_thread_limit(void);
int omp_get_thread_num(void);
int omp_in_parallel(void);
void omp_set_dynamic(int is_dynamic);
void omp_set_num_threads(int count);
int omp_pause_resource_all(int kind);
void GOMP_parallel(void (*body)(void *), void *context, unsigned threads, unsigned flags);
void GOMP_barrier(void);

/* LLVM's and Intel's runtimes, which conda installs under libgomp's name, add this. */
__attribute__((weak)) int kmp_get_blocktime(void);

static inline int mx_openmp_is_llvm(void) { return kmp_get_blocktime != 0; }

#endif
