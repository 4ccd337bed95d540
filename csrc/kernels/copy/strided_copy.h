/* Copies between any view and a row-major buffer, touching the view's elements only. */
#ifndef MX_STRIDED_COPY_H
#define MX_STRIDED_COPY_H

#include "core/view.h"

void mx_copy_to_dense(const mx_view *view, const mx_layout *storage, const char *data,
                      char *dense);
void mx_copy_from_dense(const mx_view *view, const mx_layout *storage, char *data,
                        const char *dense);

/* Routines for a plan's steps, whose parameter is an mx_layout. */
int mx_copy_to_dense_routine(const void *layout, char *const *source_and_dense, int threads);
int mx_copy_from_dense_routine(const void *layout, char *const *dense_and_target, int threads);
int mx_zero_padding_routine(const void *layout, char *const *target, int threads);

#endif
