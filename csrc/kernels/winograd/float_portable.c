#define LANES 4
#define ROWS 4
#define TARGET
#define STAGES mx_float_portable
#include "float_stages.h"
