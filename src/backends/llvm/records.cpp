#include "backends/llvm/records.h"

#include <algorithm>

#include "backends/llvm/address.h"
#include "cost/tiles.h"

namespace serried::cpu {
namespace {

using Gathers = std::vector<std::pair<Expr, Address>>;

Record record_around(ExprPool& exprs, Expr load, const Address& own, const Gathers& of_buffer) {
  Record fields;
  for (const auto& [other, address] : of_buffer) {
    if (other->guard() != load->guard() || address.irregular != own.irregular ||
        address.steps != own.steps)
      continue;
    if (const auto gap = exprs.sub(address.uniform, own.uniform)->as_integer())
      fields[*gap] = other;
  }
  fields[0] = load;
  // Cut the fields into groups of kMostFields, counted from the lowest, and keep the group that
  // contains `load`. Every field then arrives at the same groups, whichever is emitted first.
  const int64_t first = -(-fields.begin()->first % kMostFields);
  std::erase_if(fields, [&](const auto& field) {
    return field.first < first || field.first >= first + kMostFields;
  });
  return fields;
}

}  // namespace

std::unordered_map<Expr, Record> find_records(Routine& routine, const Schedule& schedule) {
  std::map<BufferId, Gathers> gathers;
  for (const Expr load : post_order(routine.stage.sinks())) {
    // A field that is loaded early could miss a store of the same stage.
    if (load->kind != ExprKind::Load || schedule.along(load) == 0 || bytes_of(load->dtype) < 4 ||
        std::ranges::count(routine.stage.stores, load->id, &Store::buffer) > 0)
      continue;
    Address address = analyse_address(routine.exprs, load->operands[0], schedule.along(load));
    if (schedule.along(address.irregular) == schedule.along(load))
      gathers[load->id].emplace_back(load, std::move(address));
  }

  std::unordered_map<Expr, Record> records;
  for (const auto& [buffer, of_buffer] : gathers) {
    for (const auto& [load, address] : of_buffer) {
      Record fields = record_around(routine.exprs, load, address, of_buffer);
      if (fields.size() > 1) records[load] = std::move(fields);
    }
  }
  return records;
}

}  // namespace serried::cpu
