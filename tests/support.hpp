#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "generate/random.hpp"
#include "sparseline/sparseline.hpp"

namespace sparseline::test {

using generate::Random;

bool has_gpu();

/// The CPU, and the GPU if there is one.
std::vector<Device> devices();

Random seeded(std::uint64_t seed);

/// From `least` to `most`, both included.
int pick(Random& random, int least, int most);

/// From its rows.
SparseMatrix dense(const std::vector<std::vector<float>>& rows);

/// A row per input, with zeros for the rows that are no categories.
std::vector<float> all_rows(const Result& result, std::int64_t rows, std::int64_t columns);

/// Groups of outputs that share their inputs, as many as `structured` of all, among outputs with
/// inputs of their own or none. Weights have either sign.
SparseMatrix awkward_weights(Random& random, int inputs, int outputs, double structured);

/// Awkward weights with any bias, rule and activation.
Layer awkward_layer(Random& random, int inputs, int outputs, double structured);

/// Up to six awkward layers of odd widths.
Network awkward_network(Random& random);

/// One of each function.
std::vector<Activation> all_activations();

Network with_layers(const Network& network, const std::function<void(Layer&)>& change);

/// The layers get those in turn, from the `first`.
Network with_activations(const Network& network, int first);

/// Values of either sign, and some empty rows.
SparseMatrix awkward_input(Random& random, std::int64_t rows, std::int64_t columns);

/// The message of the InputError that `action` throws.
std::string input_error(const std::function<void()>& action);

/// A fixture with an empty folder of its own.
class WithFolder : public ::testing::Test {
 protected:
  WithFolder();
  ~WithFolder() override;

  std::filesystem::path write(const std::string& name, std::string_view contents);
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

std::string contents_of(const std::filesystem::path& path);

}  // namespace sparseline::test
