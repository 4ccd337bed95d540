/* powf on rows of floats. */
#ifndef MX_POWER_H
#define MX_POWER_H

#include <stdint.h>

/* The steps are in elements. The target is dense, and may be the very memory of an input. */
void mx_power(const float *a, int64_t a_step, const float *b, int64_t b_step, float *target,
              int64_t count);

#endif
