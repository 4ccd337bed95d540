#define _POSIX_C_SOURCE 200809L
#include "jit.h"

#include <pthread.h>

#include "openmp.h"

typedef struct {
    dnnl_primitive_t *primitive;
    const_dnnl_primitive_desc_t desc;
    int threads;
    dnnl_status_t status;
} request;

static void *create(void *context) {
    request *job = context;
    const int before = omp_get_max_threads();
    omp_set_num_threads(job->threads);
    job->status = dnnl_primitive_create(job->primitive, job->desc);
    omp_set_num_threads(before);
    return NULL;
}

dnnl_status_t mx_create_primitive(dnnl_primitive_t *primitive, const_dnnl_primitive_desc_t desc,
                                  int threads, bool is_isolated) {
    request job = {primitive, desc, threads, dnnl_success};
    pthread_t thread;
    if (is_isolated && pthread_create(&thread, NULL, create, &job) == 0) pthread_join(thread, NULL);
    else create(&job);
    return job.status;
}
