// Linked in place of cuda_gpu.cu where there is no CUDA toolkit.
#include "kernels/cuda/gpu.h"

namespace checkpoint::kernels {

std::unique_ptr<Gpu> open_gpu() { throw GpuError("this program was built without CUDA"); }

}  // namespace checkpoint::kernels
