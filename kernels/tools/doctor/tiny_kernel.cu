// `tfops doctor` builds this kernel, to see that nvcc works with the C++ compiler and which GPUs it
// serves.

__global__ void Twice(float* values) { values[threadIdx.x] *= 2; }

void LaunchTwice(float* values, int count) { Twice<<<1, count>>>(values); }
