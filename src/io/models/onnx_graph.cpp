#include "io/models/onnx_graph.hpp"

#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "io/elements.hpp"
#include "io/fields.hpp"
#include "io/snapshot.hpp"

// The numbers of the fields are those of onnx.proto.

namespace sparseline::io::onnx {
namespace {

using protozero::pbf_wire_type;

/// One field of a message. protozero only asserts that a field has the type asked for.
class ProtoField {
 public:
  explicit ProtoField(protozero::pbf_reader& reader) : reader_(reader) {}

  std::string_view bytes() {
    const auto view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }

  /// Repeated numbers may be packed or not.
  void add_integers(std::vector<std::int64_t>& values) {
    if (reader_.wire_type() == pbf_wire_type::varint) {
      values.push_back(integer());
      return;
    }
    for (const auto value : take(pbf_wire_type::length_delimited).get_packed_int64()) {
      values.push_back(value);
    }
  }

  void add_reals(std::vector<double>& values) {
    if (reader_.wire_type() == pbf_wire_type::fixed32) {
      values.push_back(real());
      return;
    }
    for (const float value : take(pbf_wire_type::length_delimited).get_packed_float()) {
      values.push_back(value);
    }
  }

  void add_fixed(std::string& raw) {
    const auto append = [&](auto value) {
      raw.append(reinterpret_cast<char*>(&value), sizeof value);
    };
    if (reader_.wire_type() == pbf_wire_type::fixed32) {
      append(real());
    } else if (reader_.wire_type() == pbf_wire_type::fixed64) {
      append(take(pbf_wire_type::fixed64).get_double());
    } else {
      raw += bytes();
    }
  }

  void skip_if_unread() {
    if (!read_) reader_.skip();
  }

 private:
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  bool read_ = false;
};

void for_each_field(std::string_view message, const auto& visit) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      ProtoField field(reader);
      visit(reader.tag(), field);
      field.skip_if_unread();
    }
  } catch (const protozero::exception&) {
    fail("the file is damaged or cut off, or is not an ONNX model");
  }
}

/// The last field with this number, which holds a string or a message.
std::optional<std::string_view> find_field(std::optional<std::string_view> message,
                                           unsigned number) {
  std::optional<std::string_view> found;
  for_each_field(message.value_or(""), [&](unsigned tag, ProtoField& field) {
    if (tag == number) found = field.bytes();
  });
  return found;
}

std::string_view text_of(std::optional<std::string_view> message, unsigned number) {
  return find_field(message, number).value_or("");
}

void add_attribute(std::string_view message, Node& node) {
  Attribute& attribute = node.attributes[text_of(message, 1)];
  for_each_field(message, [&](unsigned tag, ProtoField& field) {
    if (tag == 2 || tag == 7) field.add_reals(attribute.reals);
    if (tag == 3 || tag == 8) field.add_integers(attribute.integers);
    if (tag == 4) attribute.text = field.bytes();
    if (tag == 5 || tag == 22) attribute.tensor = {field.bytes(), tag == 22};
  });
}

Node parse_node(std::string_view message) {
  Node node;
  for_each_field(message, [&](unsigned tag, ProtoField& field) {
    if (tag == 1) node.inputs.push_back(field.bytes());
    if (tag == 2) node.outputs.push_back(field.bytes());
    if (tag == 3) node.name = field.bytes();
    if (tag == 4) node.type = field.bytes();
    if (tag == 5) add_attribute(field.bytes(), node);
    if (tag == 7) node.domain = field.bytes();
  });
  if (node.domain == "ai.onnx") node.domain = {};
  return node;
}

/// The last field with this number, or 0.
std::int64_t integer_of(std::optional<std::string_view> message, unsigned number) {
  std::int64_t found = 0;
  for_each_field(message.value_or(""), [&](unsigned tag, ProtoField& field) {
    if (tag == number) found = field.integer();
  });
  return found;
}

Port parse_port(std::string_view message) {
  const auto tensor = find_field(find_field(message, 2), 1);
  Port port{text_of(message, 1), data_type(integer_of(tensor, 1))};
  const auto dimensions = find_field(tensor, 2);
  if (!dimensions) return port;
  Shape shape;
  for_each_field(*dimensions, [&](unsigned tag, ProtoField& field) {
    if (tag == 1) shape.push_back(std::max<std::int64_t>(0, integer_of(field.bytes(), 1)));
  });
  port.shape = shape;
  return port;
}

void parse_graph(std::string_view message, Graph& graph) {
  constexpr unsigned kTensorName = 8;
  for_each_field(message, [&](unsigned tag, ProtoField& field) {
    if (tag == 1) graph.nodes.push_back(parse_node(field.bytes()));
    if (tag == 11) graph.inputs.push_back(parse_port(field.bytes()));
    if (tag == 12) graph.outputs.push_back(parse_port(field.bytes()));
    if (tag != 5 && tag != 15) return;
    const Stored tensor{field.bytes(), tag == 15};
    const auto named = tensor.sparse ? find_field(tensor.message, 1) : tensor.message;
    graph.initializers[text_of(named, kTensorName)] = tensor;
  });
}

/// A TensorProto, with its numbers as the bytes that raw_data would hold.
class DenseTensor {
 public:
  DenseTensor(std::string_view message, const std::filesystem::path& model) {
    std::map<std::string_view, std::string_view> external;
    std::vector<std::int64_t> integers;
    bool is_external = false;
    for_each_field(message, [&](unsigned tag, ProtoField& field) {
      if (tag == 1) field.add_integers(shape_);
      if (tag == 2) type_number_ = field.integer();
      if (tag == 4 || tag == 10) field.add_fixed(listed_);
      if (tag == 5 || tag == 7) field.add_integers(integers);
      if (tag == 9) bytes_ = std::as_bytes(std::span<const char>(field.bytes()));
      if (tag == 14) is_external = field.integer() == 1;
      if (tag != 13) return;
      const std::string_view entry = field.bytes();
      external[text_of(entry, 1)] = text_of(entry, 2);
    });
    // Half-precision numbers are listed as integers that hold their bits.
    for (const std::int64_t& value : integers) {
      listed_.append(reinterpret_cast<const char*>(&value), element_bytes());
    }
    if (bytes_.empty()) bytes_ = std::as_bytes(std::span(listed_));
    if (is_external) read_external(external, model);
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] DataType type() const { return data_type(type_number_); }

  [[nodiscard]] std::vector<float> floats() const {
    static const std::map<DataType, Element> elements{{DataType::f32, Element::f32},
                                                      {DataType::f16, Element::f16},
                                                      {DataType::f64, Element::f64},
                                                      {DataType::bf16, Element::bf16}};
    const auto element = elements.find(type());
    if (element == elements.end())
      fail("its data type, number {}, is not floating-point", type_number_);
    return to_floats(element->second, bytes_, element_count(shape_));
  }

  template <class Number>
  [[nodiscard]] std::vector<Number> integers() const {
    switch (type()) {
      case DataType::boolean:
      case DataType::u8:
        return widened<std::uint8_t, Number>();
      case DataType::i8:
        return widened<std::int8_t, Number>();
      case DataType::i16:
        return widened<std::int16_t, Number>();
      case DataType::i32:
        return widened<std::int32_t, Number>();
      case DataType::i64:
        return widened<std::int64_t, Number>();
      default:
        fail("its data type, number {}, is not supported here", type_number_);
    }
  }

  [[nodiscard]] std::vector<double> doubles() const {
    if (type() == DataType::f64) return widened<double, double>();
    if (!is_real(type())) return integers<double>();
    const auto values = floats();
    return {values.begin(), values.end()};
  }

 private:
  template <class From, class To>
  [[nodiscard]] std::vector<To> widened() const {
    if (std::ssize(bytes_) != element_bytes() * element_count(shape_))
      fail("its values are not as many as its shape says");
    std::vector<From> values(bytes_.size() / sizeof(From));
    std::ranges::copy(bytes_, std::as_writable_bytes(std::span(values)).begin());
    return {values.begin(), values.end()};
  }

  void read_external(std::map<std::string_view, std::string_view>& entries,
                     const std::filesystem::path& model) {
    const std::string_view location = entries["location"];
    within(fmt::format("external data {}", shown(location)), [&] {
      std::error_code error;
      const auto path = weakly_canonical(model.parent_path() / location, error);
      if (error) fail("{}", error.message());
      const auto is_within = [&](const std::filesystem::path& folder) {
        return std::ranges::mismatch(folder, path).in1 == folder.end();
      };
      // In Hugging Face's cache, the model and its data are both links into one other folder.
      if (!is_within(canonical(model.parent_path())) &&
          !is_within(canonical(model).parent_path())) {
        fail("it lies outside the model's folder");
      }
      file_ = Snapshot(path);
      const auto size = std::ssize(file_.bytes());
      const std::int64_t offset = entries.contains("offset") ? parse_integer(entries["offset"]) : 0;
      const std::int64_t room = offset < 0 ? -1 : size - offset;
      const std::int64_t length = entries.contains("length")
                                      ? parse_integer(entries["length"])
                                      : std::min(room, element_count(shape_) * element_bytes());
      if (length < 0 || length > room)
        fail("the tensor lies outside the file, which may be cut off");
      bytes_ = file_.read(file_.bytes().subspan(offset, length));
    });
  }

  [[nodiscard]] std::int64_t element_bytes() const {
    using enum DataType;
    if (type() == i8 || type() == u8 || type() == boolean) return 1;
    if (type() == f32 || type() == i32) return 4;
    return type() == i64 || type() == f64 ? 8 : 2;
  }

  Shape shape_;
  std::int64_t type_number_ = 0;
  std::span<const std::byte> bytes_;
  std::string listed_;
  Snapshot file_;
};

std::pair<std::int64_t, std::int64_t> matrix_shape(std::span<const std::int64_t> shape) {
  if (shape.empty()) return {1, 1};
  const std::int64_t rows = element_count(shape.first(shape.size() - 1));
  check_shape(rows, shape.back());
  return {rows, shape.back()};
}

/// The indices are either coordinates, or places in the flattened tensor.
Values decode_sparse(std::string_view message, const std::filesystem::path& model) {
  std::vector<std::int64_t> shape;
  for_each_field(message, [&](unsigned tag, ProtoField& field) {
    if (tag == 3) field.add_integers(shape);
  });
  const auto [rows, columns] = matrix_shape(shape);
  const auto values = DenseTensor(text_of(message, 1), model).floats();
  const auto indices = values.empty()
                           ? std::vector<std::int64_t>()
                           : DenseTensor(text_of(message, 2), model).integers<std::int64_t>();
  const auto limits = indices.size() == values.size() ? std::vector{rows * columns} : shape;
  if (indices.size() != values.size() * limits.size())
    fail("its indices and values differ in number");
  std::vector<std::vector<Entry>> pieces(1);
  auto index = indices.begin();
  for (const float value : values) {
    std::int64_t place = 0;
    for (const std::int64_t limit : limits) {
      if (*index < 0 || *index >= limit) fail("the index {} is outside its shape", *index);
      place = place * limit + *index++;
    }
    pieces[0].push_back({static_cast<std::int32_t>(place / columns),
                         static_cast<std::int32_t>(place % columns), value});
  }
  return {shape, {}, from_entries(rows, columns, std::move(pieces))};
}

}  // namespace

DataType data_type(std::int64_t number) {
  return std::in_range<std::uint8_t>(number) ? static_cast<DataType>(number) : DataType::other;
}

bool is_real(DataType type) {
  using enum DataType;
  return type == f32 || type == f16 || type == f64 || type == bf16;
}

const Attribute& Node::attribute(std::string_view key) const {
  static const Attribute absent;
  const auto found = attributes.find(key);
  return found == attributes.end() ? absent : found->second;
}

// Some writers leave out a value of zero.
double Node::real(std::string_view key, double usual) const {
  if (!attributes.contains(key)) return usual;
  return attribute(key).reals.empty() ? 0 : attribute(key).reals.back();
}

std::int64_t Node::integer(std::string_view key, std::int64_t usual) const {
  if (!attributes.contains(key)) return usual;
  return attribute(key).integers.empty() ? 0 : attribute(key).integers.back();
}

Graph parse_model(std::string_view bytes) {
  Graph graph;
  for_each_field(bytes, [&](unsigned tag, ProtoField& field) {
    if (tag == 7) parse_graph(field.bytes(), graph);
    if (tag != 8) return;
    const std::string_view opset = field.bytes();
    if (text_of(opset, 1).empty() || text_of(opset, 1) == "ai.onnx")
      graph.opset = integer_of(opset, 2);
  });
  // A model of scikit-learn's may have only operators of another domain.
  if (graph.nodes.empty() ||
      (graph.opset == 0 && std::ranges::count(graph.nodes, "", &Node::domain) > 0)) {
    fail("the file is cut off, or is not an ONNX model: it has no graph or no operator set");
  }
  return graph;
}

Values decode(const Stored& tensor, const std::filesystem::path& model, bool as_matrix) {
  if (tensor.sparse) return decode_sparse(tensor.message, model);
  const DenseTensor dense(tensor.message, model);
  if (!as_matrix) return {dense.shape(), dense.doubles(), {}, !is_real(dense.type())};
  const auto values = dense.floats();
  const auto [rows, columns] = matrix_shape(dense.shape());
  return {dense.shape(), {}, SparseMatrix::from_dense(rows, columns, values)};
}

}  // namespace sparseline::io::onnx
