// Tensors as a kernel function sees them.

#ifndef TFOPS_INTERNAL_VIEWS_H_
#define TFOPS_INTERNAL_VIEWS_H_

#include <cstdint>
#include <type_traits>
#ifdef __CUDACC__
#include <cstdio>
#endif

#include "attributes.h"
#include "errors.h"
#include "string_tensors.h"

namespace tfops {

template <class T, int Rank>
class Scratch;

// A view of row-major elements. It does not own them, and is cheap to copy.
// With TFOPS_DEBUG defined, as debug=True does, an index out of bounds fails the op.
template <class T, int Rank>
class View {
  static_assert(Rank >= 0 && Rank <= TFOPS_MAX_DIMS, "a view has 0 to 8 dimensions");

 public:
  TFOPS_ANYWHERE View(const char* name, T* data, const int64_t* dims) : name_(name), data_(data) {
    for (int axis = 0; axis < Rank; ++axis) dims_[axis] = dims[axis];
  }

  TFOPS_INLINE View(const View&) = default;
  void operator=(const View&) = delete;  // It would copy no element. Use std::copy, or y() = value.
  template <class U>
  View(Scratch<U, Rank>&&) = delete;  // The memory would be freed at once. Keep it in an `auto`.

  template <class U, class = std::enable_if_t<std::is_same_v<U, T>>>
  TFOPS_ANYWHERE operator View<const U, Rank>() const {
    return {name_, data_, dims_};
  }

  // A negative axis counts from the end.
  TFOPS_ANYWHERE int64_t dim(int axis) const {
#ifdef TFOPS_DEBUG
    const int64_t index = axis;
    if (axis < -Rank || axis >= Rank) FailBounds(".dim()", &index, 1);
#endif
    return dims_[axis < 0 ? axis + Rank : axis];
  }

  TFOPS_ANYWHERE int64_t size() const {
    int64_t product = 1;
    for (int axis = 0; axis < Rank; ++axis) product *= dims_[axis];
    return product;
  }

  template <class... Indices>
  TFOPS_ANYWHERE T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "give one index for each dimension");
    static_assert((std::is_integral_v<Indices> && ...), "indices must be integers");
    [[maybe_unused]] int axis = 0;
#ifdef TFOPS_DEBUG
    const int64_t index[] = {static_cast<int64_t>(indices)..., 0};
    for (int i = 0; i < Rank; ++i) {
      if (index[i] < 0 || index[i] >= dims_[i]) {
        FailBounds("()", index, Rank);
      }
    }
#endif
    int64_t offset = 0;
    ((offset = offset * dims_[axis++] + static_cast<int64_t>(indices)), ...);
    return data_[offset];
  }

  // Indexes the elements as if they were one row.
  TFOPS_ANYWHERE T& operator[](int64_t offset) const {
#ifdef TFOPS_DEBUG
    if (offset < 0 || offset >= size()) FailBounds("[]", &offset, 1);
#endif
    return data_[offset];
  }

  TFOPS_ANYWHERE T* data() const { return data_; }
  TFOPS_ANYWHERE T* begin() const { return data_; }
  TFOPS_ANYWHERE T* end() const { return data_ + size(); }

  TFOPS_ANYWHERE void fill(T value) const {
    for (T& element : *this) element = value;
  }

 private:
  TFOPS_ANYWHERE void FailBounds(const char* access, const int64_t* index, int count) const {
#ifdef __CUDA_ARCH__  // There are no exceptions here, and the name is in the CPU's memory.
    printf("tfops: an index is out of bounds in %s of a view of rank %d:\n", access, Rank);
    for (int i = 0; i < count; ++i) printf("  %lld\n", static_cast<long long>(index[i]));
    __trap();
#else
    tfops_throw_out_of_bounds(name_, dims_, Rank, access, index, count);
#endif
  }

  const char* name_;
  T* data_;
  int64_t dims_[Rank > 0 ? Rank : 1] = {};
};

template <class T, int Rank>
using In = View<const T, Rank>;

// Allocated, but not initialised: write every element.
template <class T, int Rank>
using Out = View<T, Rank>;

// An output with "?" among its dimensions.
template <class T, int Rank>
class DynamicOut {
 public:
  TFOPS_INLINE DynamicOut(TfOpsCall* call, int output) : call_(call), output_(output) {}

  // Call this exactly once, with one size for each "?". A "?name" that has got its size from
  // another output may be left out.
  template <class... Sizes>
  TFOPS_INLINE Out<T, Rank> Allocate(Sizes... sizes) const {
    static_assert((std::is_integral_v<Sizes> && ...), "sizes must be integers");
    const int64_t given[] = {static_cast<int64_t>(sizes)..., 0};
    TfOpsArgument made;
    internal::ThrowIfError(
        call_->host->allocate_output(call_, output_, given, sizeof...(Sizes), &made));
    return {made.name, internal::ElementsOf<T, Rank>(call_, made), made.dims};
  }

 private:
  TfOpsCall* call_;
  int output_;
};

// Uninitialised memory from the host's allocator, freed at the end of the scope.
template <class T, int Rank>
class Scratch : public View<T, Rank> {
  static_assert(std::is_trivially_copy_constructible_v<T> && alignof(T) <= 64,
                "scratch memory runs no constructor or destructor, and is aligned to 64 bytes");

 public:
  TFOPS_INLINE Scratch(TfOpsCall* call, const int64_t* dims)
      : View<T, Rank>("scratch", Allocate(call, dims), dims), call_(call) {}
  TFOPS_INLINE ~Scratch() { call_->host->free_scratch(call_, this->data()); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

 private:
  static TFOPS_INLINE T* Allocate(TfOpsCall* call, const int64_t* dims) {
    void* data;
    internal::ThrowIfError(call->host->allocate_scratch(call, dims, Rank, sizeof(T), &data));
    return static_cast<T*>(data);
  }

  TfOpsCall* call_;
};

}  // namespace tfops

#endif  // TFOPS_INTERNAL_VIEWS_H_
