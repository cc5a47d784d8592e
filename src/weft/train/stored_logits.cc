#include "weft/train/stored_logits.h"

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/models/model.h"
#include "weft/sharding/partition.h"
#include "weft/train/feed.h"
#include "weft/train/layout.h"
#include "weft/train/logit_store.h"
#include "weft/train/methods/distillation.h"
#include "weft/train/methods/segments.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

// In the order of StoredColumn.
Tensors LargestLogits(const Config& config, const Head& head, const Tensor& tokens) {
  const int64_t parts = PartsForLogits(config, tokens);
  const Tensor stack = Deal(head.hidden, 1, parts);
  ScanBuilder scan(parts);
  const Top top = TopK(Logits({scan.Slice(stack), head.table, head.options}), config.distill_top_k);
  Tensors columns = scan.Finish({}, {top.indices, top.values});
  for (Tensor& column : columns) {
    column = Reshape(Transpose(column, {1, 2, 0, 3}), {tokens.size(0), tokens.size(1), config.distill_top_k});
  }
  return columns;
}

// The teacher on the devices, filling the extra columns of a feed.
class TeacherStep {
 public:
  TeacherStep(const Config& config, const Teacher& teacher, const Strategy& strategy, const Tensors& batch, Feed& feed,
              Backend& backend)
      : feed_(feed), arguments_(feed.buffers().begin(), feed.buffers().end() - 2) {
    const Columns rows = ColumnsOf(batch);
    Variables variables;
    const Head head =
        TraceModel(teacher.config(), variables, Pass::OverPackedRows(rows.positions, rows.segments), rows.inputs);
    Function function{{batch.begin(), batch.end() - 2}, LargestLogits(config, head, rows.inputs)};
    Pins pins;
    for (const Tensor& column : function.parameters) pins[column] = RowSharding(config, strategy, column.type());
    for (const Tensor& column : function.results) pins[column] = RowSharding(config, strategy, batch.back().type());

    std::vector<std::vector<Array>> shards;
    NamedPieces pieces;
    for (const Weight& weight : variables.weights) {
      const StateArray array{weight.name, StateArray::Role::kTeacher, weight.parameter.type(),
                             WeightSharding(strategy, weight), Memory::kDevice};
      pins[function.parameters.emplace_back(weight.parameter)] = array.sharding;
      shards.push_back(array.Zeros(strategy.mesh, backend.devices()));
      pieces[weight.name] = array.Gather(strategy.mesh, backend.devices(), shards.back());
    }
    executable_ = backend.Compile(Partition(strategy, function, pins), {.name = "teacher_step"});
    teacher.Load(pieces);
    for (std::vector<Array>& weight : shards) arguments_.push_back(backend.Put(std::move(weight), Memory::kDevice));
  }

  void Run() const {
    feed_.Send();
    executable_->Run(arguments_, std::span(feed_.buffers()).last(2));
    feed_.Fetch();
  }

 private:
  Feed& feed_;
  std::vector<Buffer> arguments_;
  std::unique_ptr<Executable> executable_;
};

void Fill(LogitStore& store, const Config& config, const Teacher& teacher, BatchSource& source, int64_t rows,
          Backend& backend) {
  const Strategy strategy = Strategy(config).WithReplicasJoined();
  const Tensors batch = BatchParameters(config, config.BatchRows());
  Feed feed(backend, strategy.mesh, RowSharding(config, strategy, batch[0].type()).dims[0].axes, batch);
  std::optional<TeacherStep> step;
  int64_t computed = 0;
  for (int64_t done = 0; done < rows && source.Next(feed.batch()); done += config.BatchRows()) {
    if (!cluster::Any(!store.Has(feed.batch()))) continue;
    if (!step) step.emplace(config, teacher, strategy, batch, feed, backend);
    ShowStatus(fmt::format("Storing the teacher's logits: row {} of {}", done, rows));
    step->Run();
    store.Add(feed.batch());
    computed += config.BatchRows();
  }
  cluster::Together([&] { store.Flush(); });
  if (computed > 0) Log("Stored the teacher's logits for {} rows in {}", computed, config.offline_data_dir);
  store.List();
}

class StoredLogits final : public BatchSource {
 public:
  StoredLogits(std::unique_ptr<BatchSource> source, LogitStore store)
      : source_(std::move(source)), store_(std::move(store)) {}

  bool Next(Batch& batch) override {
    if (!source_->Next(batch)) return false;
    store_.Read(batch);
    return true;
  }
  std::string Position() const override { return source_->Position(); }
  void Seek(std::string_view position) override { source_->Seek(position); }

 private:
  std::unique_ptr<BatchSource> source_;
  LogitStore store_;
};

}  // namespace

std::unique_ptr<BatchSource> WithStoredLogits(const Config& config, const Teacher& teacher,
                                              std::unique_ptr<BatchSource> source, int64_t rows, Backend& backend) {
  LogitStore store(config.offline_data_dir, teacher.Fingerprint());
  const std::string start = source->Position();
  Fill(store, config, teacher, *source, rows, backend);
  source->Seek(start);
  return std::make_unique<StoredLogits>(std::move(source), std::move(store));
}

}  // namespace weft
