cpdef tuple exact(value)
