// weft._native: weft/weft.h as it is. The package around it makes that Python.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "weft/weft.h"

namespace weft {
namespace {

namespace nb = nanobind;

using Ids = std::vector<int32_t>;
using Texts = std::vector<std::string>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// Tokens may end inside a character, and a message may quote a file's bytes.
nb::str Text(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

// It shares the elements.
nb::object ToNumPy(const Array& array) {
  const std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  const nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  return nb::ndarray<nb::numpy, float>(array.floats().data(), shape.size(), shape.data(), owner).cast();
}

template <class Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

template <class Fault>
nb::object BindError(nb::module_& module, const char* name, const char* doc, nb::handle base) {
  const std::string whole = std::string("weft.") + name;
  nb::object type = nb::steal(PyErr_NewExceptionWithDoc(whole.c_str(), doc, base.ptr(), nullptr));
  module.attr(name) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Fault& fault) {
          PyErr_SetObject(static_cast<PyObject*>(raised), Text(fault.what()).ptr());
        }
      },
      type.inc_ref().ptr());
  return type;
}

// It keeps the GIL, as the process that calls it does nothing else.
nb::tuple TrainWith(std::string command, Texts args, Records data, Records eval_data, const nb::object& reward,
                    decltype(TrainOptions::on_metrics) on_metrics) {
  TrainOptions options{.command = std::move(command),
                       .args = std::move(args),
                       .data = std::move(data),
                       .eval_data = std::move(eval_data),
                       .on_metrics = std::move(on_metrics)};
  if (!reward.is_none()) {
    options.reward = [&](std::span<const Sample> samples) {
      nb::list rows;
      for (const auto& [prompt, completion, finished, answer, record, messages] : samples) {
        rows.append(nb::make_tuple(Text(prompt), Text(completion), finished, answer, record, messages));
      }
      std::vector<Reward> rewards;
      for (const nb::handle row : reward(rows)) {
        rewards.push_back(
            {nb::cast<double>(row[0]), nb::cast<std::optional<bool>>(row[1]), nb::cast<std::string>(row[2])});
      }
      return rewards;
    };
  }
  const TrainResult result = Train(options);
  return nb::make_tuple(result.folder.string(), result.steps, result.finished, result.signal);
}

nb::list GenerateWith(Model& model, const std::vector<Ids>& prompts, const nb::callable& on_text, bool chat,
                      int64_t max_new_tokens, double temperature, int64_t top_k, double top_p, uint64_t seed,
                      Texts stop) {
  const GenerateOptions options{.max_new_tokens = max_new_tokens,
                                .temperature = temperature,
                                .top_k = top_k,
                                .top_p = top_p,
                                .seed = seed,
                                .stop = std::move(stop),
                                .chat = chat,
                                .on_text = [&](size_t /*prompt*/, std::string_view text) {
                                  const nb::gil_scoped_acquire held;
                                  return nb::cast<bool>(on_text(Text(text)));
                                }};
  nb::list rows;
  for (const Generation& made : WithoutGil([&] { return model.Generate(prompts, options); })) {
    rows.append(nb::make_tuple(Text(made.text), made.tokens, made.log_probs, made.finished));
  }
  return rows;
}

void BindModel(nb::module_& module) {
  const GenerateOptions usual;
  nb::class_<Model>(module, "Model")
      .def(nb::init<const std::string&, const Texts&>(), Unlocked())
      .def("settings", &Model::Settings)
      .def("encode", &Model::Encode, Unlocked())
      .def("encode_chat", &Model::EncodeChat, Unlocked())
      .def("decode", [](const Model& model, const Ids& ids) { return Text(model.Decode(ids)); })
      .def("generate", GenerateWith, nb::arg("prompts"), nb::arg("on_text"), nb::arg("chat"),
           nb::arg("max_new_tokens") = usual.max_new_tokens, nb::arg("temperature") = usual.temperature,
           nb::arg("top_k") = usual.top_k, nb::arg("top_p") = usual.top_p, nb::arg("seed") = usual.seed,
           nb::arg("stop") = usual.stop)
      .def("logits",
           [](Model& model, const Ids& ids) { return ToNumPy(WithoutGil([&] { return model.Logits(ids); })); })
      .def("weights",
           [](const Model& model) {
             nb::dict weights;
             for (const auto& [name, array] : WithoutGil([&] { return model.Weights(); })) {
               weights[name.c_str()] = ToNumPy(array);
             }
             return weights;
           })
      .def(
          "export",
          [](const Model& model, const std::string& to, std::string_view format) { model.Export(to, format); },
          Unlocked());
}

void Bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // A load that Ctrl-C abandoned may outlast the interpreter.
  module.attr("version") = WEFT_VERSION;
  const nb::object error =
      BindError<Error>(module, "Error", "A fault. Its message says how to mend it.", PyExc_Exception);
  BindError<UsageError>(module, "UsageError", "A fault in the arguments or the config.", error);
  module.def("train", TrainWith, nb::arg("command"), nb::arg("args"), nb::arg("data").none(),
             nb::arg("eval_data").none(), nb::arg("reward").none(), nb::arg("on_metrics"));
  BindModel(module);
}

}  // namespace
}  // namespace weft

NB_MODULE(_native, module) { weft::Bind(module); }
