// An embedding table that gains a row of zeros for each new key that it is trained on.

#include <tfops/state.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

struct Table {
  int64_t width = 0;                            // The first update sets it.
  std::unordered_map<int64_t, int64_t> starts;  // Where each key's row starts in `values`.
  std::vector<float> values;

  void CheckWidth(tfops::Context& ctx, int64_t given) const {
    ctx.Require(starts.empty() || given == width, "the table's width is ", width, ", not ", given);
  }

  void Serialize(tfops::Archive& archive) { archive(width, starts, values); }
};

void TableLookUp(tfops::Context& ctx, tfops::State<const Table> table, tfops::In<int64_t, 1> keys,
                 tfops::Out<float, 2> rows, int64_t width) {
  table->CheckWidth(ctx, width);
  ctx.Shard(keys.size(), [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) {
      const auto found = table->starts.find(keys(i));
      for (int64_t k = 0; k < width; ++k) {
        rows(i, k) = found == table->starts.end() ? 0 : table->values[found->second + k];
      }
    }
  });
}

TFOPS_OP("TableLookUp")
    .Input("table: state EmbeddingTable")
    .Input("keys: int64[...]")
    .Output("rows: float[..., width]")
    .Attr("width: int >= 1")
    .Cpu(TableLookUp);

// Keys may repeat, so this runs on one thread.
void TableAdd(tfops::Context& ctx, tfops::State<Table> table, tfops::In<int64_t, 1> keys,
              tfops::In<float, 2> changes, tfops::Out<int64_t, 0> size) {
  table->CheckWidth(ctx, changes.dim(1));
  const int64_t width = table->width = changes.dim(1);
  for (int64_t i = 0; i < keys.size(); ++i) {
    const int64_t start = table->starts.try_emplace(keys(i), table->values.size()).first->second;
    table->values.resize(table->starts.size() * width);
    for (int64_t k = 0; k < width; ++k) table->values[start + k] += changes(i, k);
  }
  size() = table->starts.size();
}

TFOPS_OP("TableAdd")
    .Input("table: state EmbeddingTable")
    .Input("keys: int64[...]")
    .Input("changes: float[..., width]")
    .Output("size: int64[]", "How many keys the table now has")
    .Cpu(TableAdd);
