#define LANES 4
#define TARGET
#define TRANSFORMS mx_winograd_portable
#include "winograd_transforms.h"
