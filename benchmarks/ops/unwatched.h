// Included ahead of kernels/core/shard.cc, this removes its hooks for profiles and checks. Each
// hook's address becomes the constant false, and its declaration and calls get an unused name.

constexpr bool tfops_forces_splits = false, tfops_enter_shard = false;
#define tfops_forces_splits() tfops_unused_forces()
#define tfops_enter_shard(...) tfops_unused_enter(__VA_ARGS__)
