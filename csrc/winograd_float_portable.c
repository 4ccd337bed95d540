#define LANES 4
#define ROWS 4
#define TARGET
#define STAGES mx_floats_portable
#include "winograd_float_stages.h"
