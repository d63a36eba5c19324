// Stands in for libcuda.so.1. It accepts any module, and hands each launch to Python.
#include <cuda.h>
#include <stdatomic.h>
#include <stdint.h>

#define SUCCEEDS(call) \
  CUresult call { return CUDA_SUCCESS; }
#define ANSWERS(call, answer) \
  CUresult call {             \
    *out = answer;            \
    return CUDA_SUCCESS;      \
  }

// Returns 0 on success. While it is null, launches do nothing.
int (*execute)(CUfunction function, unsigned programs, unsigned threads, unsigned shared_bytes,
               void** parameters);
static atomic_uintptr_t modules_loaded;

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  if (config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ != 1) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const int failed = execute && execute(function, config->gridDimX, config->blockDimX,
                                        config->sharedMemBytes, parameters);
  return failed ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

// The simulated device's memory is the host's.
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  *(CUdeviceptr*)out = address;
  return CUDA_SUCCESS;
}

ANSWERS(cuModuleLoadData(CUmodule* out, const void* image), (CUmodule)++modules_loaded)
ANSWERS(cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name), (CUfunction)module)
ANSWERS(cuCtxGetCurrent(CUcontext* out), (CUcontext)1)
ANSWERS(cuCtxGetDevice(CUdevice* out), 0)
ANSWERS(cuCtxGetLimit(size_t* out, CUlimit limit), 0)
ANSWERS(cuDeviceGet(CUdevice* out, int ordinal), ordinal)
ANSWERS(cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice device), (CUcontext)1)
ANSWERS(cuDriverGetVersion(int* out), CUDA_VERSION)
ANSWERS(cuGetErrorString(CUresult error, const char** out), "the simulated launch failed")
ANSWERS(cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* out),
        CU_STREAM_CAPTURE_STATUS_NONE)
// The one attribute of the device that matters is its shared memory, of which every GPU has 48 KB.
ANSWERS(cuDeviceGetAttribute(int* out, CUdevice_attribute attribute, CUdevice device), 48 * 1024)
ANSWERS(cuFuncGetAttribute(int* out, CUfunction_attribute attribute, CUfunction function),
        attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0)

SUCCEEDS(cuCtxSetCurrent(CUcontext context))
SUCCEEDS(cuCtxSetLimit(CUlimit limit, size_t value))
SUCCEEDS(cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value))
SUCCEEDS(cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config))
SUCCEEDS(cuModuleUnload(CUmodule module))
