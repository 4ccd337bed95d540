/* Generating a primitive's code, so that a failure harms nothing else. */
#ifndef MX_JIT_H
#define MX_JIT_H

#include <dnnl.h>
#include <stdbool.h>

/* dnnl_primitive_create, for a primitive that will run on `threads` threads.
 *
 * oneDNN's assembler keeps its first error in a thread-local variable that nothing clears, and
 * then refuses every later kernel on that thread. With `is_isolated` this works on a new thread,
 * which neither sees such an error nor leaves one behind. */
dnnl_status_t mx_create_primitive(dnnl_primitive_t *primitive, const_dnnl_primitive_desc_t desc,
                                  int threads, bool is_isolated);

#endif
