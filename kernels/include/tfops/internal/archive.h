// Turns the members of a state into bytes and back. Checkpoints hold these bytes, so the format
// never changes: each value is a tag, which is its dtype or a Tag, and then its little-endian data.

#ifndef TFOPS_INTERNAL_ARCHIVE_H_
#define TFOPS_INTERNAL_ARCHIVE_H_

#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "context.h"

namespace tfops {
class Archive;
}

#pragma GCC visibility push(hidden)
namespace tfops::internal {

template <class T, class = void>
constexpr bool kHasSerialize = false;
template <class T>
constexpr bool
    kHasSerialize<T, decltype(void(std::declval<T&>().Serialize(std::declval<Archive&>())))> = true;

template <class T, class = void>
constexpr bool kIsPair = false;
template <class T>
constexpr bool kIsPair<T, std::void_t<typename T::second_type>> = true;

template <class T, class = void>
constexpr bool kIsRange = false;
template <class T>
constexpr bool kIsRange<T, decltype(void(std::size(std::declval<T&>())),
                                    void(std::begin(std::declval<T&>())))> = true;

template <class T, class = void>
constexpr bool kIsContiguous = false;
template <class T>
constexpr bool kIsContiguous<T, decltype(void(std::data(std::declval<T&>())))> = true;

template <class T, class = void>
constexpr bool kCanGrow = false;
template <class T>
constexpr bool kCanGrow<T, decltype(std::declval<T&>().clear())> = true;

template <class T>
constexpr bool kIsScalar = DTypeOf<T>() != kTfOpsNoDType && DTypeOf<T>() != kTfOpsString;

// What can be inserted into a container. The keys of a map's own elements are const.
template <class Element>
struct Insertable {
  using type = Element;
};
template <class Key, class Mapped>
struct Insertable<std::pair<const Key, Mapped>> {
  using type = std::pair<Key, Mapped>;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

namespace tfops {

// The argument of a state's Serialize method, which serves for both saving and loading.
class Archive {
 public:
  // Takes numbers, enums, std::string, standard containers, arrays, pairs and optionals, and
  // objects with a Serialize method of their own.
  template <class... Members>
  TFOPS_INLINE void operator()(Members&... members) {
    static_assert(!(std::is_const_v<Members> || ...), "a const member cannot be loaded");
    (Visit(members), ...);
  }

  // Use it to rebuild, after the members, what need not be saved. Saving must change nothing.
  TFOPS_INLINE bool is_loading() const { return is_loading_; }

  template <class T>
  TFOPS_HIDDEN static std::string Save(T& object) {
    Archive archive(false, {});
    archive(object);
    return std::move(archive.written_);
  }

  template <class T>
  TFOPS_HIDDEN static void Load(std::string_view bytes, T& object) {
    Archive archive(true, bytes);
    archive(object);
    Expect(archive.unread_.empty());
  }

 private:
  enum Tag : uint8_t { kChar = 100, kObject, kEnd, kPair, kOptional, kRange };

  TFOPS_INLINE Archive(bool is_loading, std::string_view bytes)
      : is_loading_(is_loading), unread_(bytes) {}

  template <class T>
  TFOPS_HIDDEN void Visit(T& value) {
    if constexpr (internal::kHasSerialize<T>) {
      Mark(kObject);
      value.Serialize(*this);
      Mark(kEnd);
    } else if constexpr (std::is_enum_v<T>) {
      Mark(TagOf<std::underlying_type_t<T>>());
      Transfer(&value, sizeof value);
    } else if constexpr (internal::kIsScalar<T>) {
      Mark(TagOf<T>());
      Transfer(&value, sizeof value);
    } else if constexpr (internal::kIsPair<T>) {
      Mark(kPair);
      Visit(Mutable(value.first));
      Visit(value.second);
    } else if constexpr (internal::IsOptional<T>::value) {
      const bool has_value = Count(kOptional, value.has_value());
      if (is_loading_) has_value ? void(value.emplace()) : value.reset();
      if (has_value) Visit(*value);
    } else {
      static_assert(internal::kIsRange<T> && !std::is_same_v<T, std::string_view>,
                    "an archive takes no pointers or views. Give a class of your own a Serialize "
                    "method");
      VisitRange(value);
    }
  }

  template <class Range>
  TFOPS_HIDDEN void VisitRange(Range& range) {
    using Element = std::remove_cv_t<std::remove_reference_t<decltype(*std::cbegin(range))>>;
    const uint64_t size = Count(kRange, std::size(range));
    if constexpr (!internal::kCanGrow<Range>) Expect(size == std::size(range));
    if constexpr (internal::kIsContiguous<Range> && internal::kIsScalar<Element>) {
      if constexpr (internal::kCanGrow<Range>) {
        if (is_loading_) range.resize(size);
      }
      Mark(TagOf<Element>());
      return Transfer(std::data(range), size * sizeof(Element));
    } else {
      if constexpr (internal::kCanGrow<Range>) {
        if (is_loading_) return Refill<typename internal::Insertable<Element>::type>(range, size);
      }
      for (const Element& element : std::as_const(range)) Visit(Mutable(element));
    }
  }

  template <class Element, class Container>
  TFOPS_HIDDEN void Refill(Container& container, uint64_t size) {
    container.clear();
    for (uint64_t i = 0; i < size; ++i) {
      Element element{};
      Visit(element);
      container.insert(container.end(), std::move(element));
    }
  }

  // Whether a char is signed depends on the processor.
  template <class T>
  static TFOPS_INLINE constexpr uint8_t TagOf() {
    return std::is_same_v<T, char> ? uint8_t{kChar} : uint8_t{internal::DTypeOf<T>()};
  }

  template <class T>
  static TFOPS_INLINE T& Mutable(const T& value) {
    return const_cast<T&>(value);
  }

  // Each element takes at least a byte, which bounds what damaged data can allocate.
  TFOPS_HIDDEN uint64_t Count(Tag tag, uint64_t count) {
    Mark(tag);
    Transfer(&count, sizeof count);
    Expect(!is_loading_ || count <= unread_.size());
    return count;
  }

  TFOPS_HIDDEN void Mark(uint8_t tag) {
    uint8_t stored = tag;
    Transfer(&stored, 1);
    Expect(stored == tag);
  }

  TFOPS_HIDDEN void Transfer(void* data, size_t bytes) {
    if (bytes == 0) return;
    if (!is_loading_) return void(written_.append(static_cast<const char*>(data), bytes));
    Expect(bytes <= unread_.size());
    unread_.remove_prefix(unread_.copy(static_cast<char*>(data), bytes));
  }

  static TFOPS_INLINE void Expect(bool holds) {
    if (holds) return;
    internal::FailWith(
        "it was saved with other members than Serialize now lists, or with other types. Use the "
        "code that saved it, or start from a new tfops.State()");
  }

  const bool is_loading_;
  std::string_view unread_;
  std::string written_;
};

}  // namespace tfops

#endif  // TFOPS_INTERNAL_ARCHIVE_H_
