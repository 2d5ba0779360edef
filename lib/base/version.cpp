#include "checkpoint/version.h"

namespace checkpoint {

std::string_view version() { return CHECKPOINT_VERSION; }

}  // namespace checkpoint
