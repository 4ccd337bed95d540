cdef object call_with_pool(function, tuple arguments)
