#include <fmt/format.h>

#include "core/hash.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "generate/inputs.hpp"
#include "io/categories.hpp"
#include "io/early_npz.hpp"
#include "io/layer_files.hpp"
#include "io/matrix_file.hpp"
#include "io/packed.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

class Files : public WithFolder {
 protected:
  std::vector<float> read(std::string_view contents, const std::string& name = "in.tsv") {
    return to_dense(read_input(write(name, contents), 2));
  }
  std::string error(std::string_view contents, const std::string& name = "in.tsv") {
    return input_error([&] { read(contents, name); });
  }
  std::string network_error(const ReadOptions& options = {.bias = 0}) {
    return input_error([&] { read_network(folder(), options); });
  }
};

TEST_F(Files, TriplesReadTheSameHoweverTheyWereSaved) {
  for (const char* text : {
           "1\t2\t0.5\n2\t1\t-3\n",
           "1\t2\t0.5\r\n2\t1\t-3\r\n",
           "1\t2\t0.5\r2\t1\t-3",
           "\uFEFF1,2,0.5\n2,1,-3\n",
           "1;2;0,5\n;;\n2;1;-3;\n",
           "1\t2\t0,5\n2\t1\t-3\n",
           "1 | 2 | .5\n2 | 1 | -3.\n",
           "  1   2 \t 5e-1 \n\n\n 2 1 -3 # last\n",
           "# made by hand\n% twice\n1, 2, +0.5\n# between\n2, 1, -3\n",
           "Weights of layer 1\n\nrow\tcolumn\tvalue\n1\t2\t0.5\n2\t1\t-3\n",
           "\"1\",\"2\",\"0,5\"\n\"2\",\"1\",\"-3\"\n",
           "1.0 2.0 0.5\n2.000e+00 1.000e+00 -3\n",
           "Value,Col,Row\n0.5,2,1\n-3,1,2\n",
           ",row,col,weight\n0,1,2,0.5\n1,2,1,-3\n",
           "col\trow\tweight_f\n2\t1\t0.5\n1\t2\t-3\n",
           "2 1 -1\n1 2 0.5\n1 1 0\n2 1 -2\n",
       }) {
    EXPECT_THAT(read(text), ElementsAre(0, 0.5, -3, 0)) << text;
  }
  EXPECT_THAT(read("1 2\n2 1\n"), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(read(""), ElementsAre());
  EXPECT_THAT(read("row,col,value\n"), ElementsAre());
}

TEST_F(Files, BadTriplesNameTheFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1 1 1\n\n1 x 2\n", "in.tsv:3: \"x\" is not a number"},
      {"1 x 2\n1 1 1\n", "in.tsv:1: \"x\" is not a number"},
      {"1 5 1\n", "in.tsv:1: column 5 is outside 1 to 2"},
      {"1 0 1\n",
       "in.tsv:1: column 0 is outside 1 to 2; if the file counts from 0, pass --index-base 0"},
      {"1 1 1\r\n2 1", "in.tsv:2: expected 3 fields, as in the first row, but found 2"},
      {"1 1 1 1\n",
       "in.tsv:1: expected row, column and value, or a row of 2 values, but found 4 fields"},
      {"1\tNA\tNA\n1\t1\t1\n", "in.tsv:1: \"NA\" is not a number"},
      {"'1' '1' '5'\n1 1 1\n", "in.tsv:1: \"'1'\" is not a number"},
      {"1\t\t2\n", "in.tsv:1: one of row, column and value is empty"},
      {"1,2,\n", "in.tsv:1: one of row, column and value is empty"},
      {"\"row\" \"col\"\n\"1\" 2 1\n",
       "in.tsv:2: the row has 3 fields, but the header names 2; name the third"},
      {"1,,1\n", "in.tsv:1: a field is empty"},
      {"1.5 1 1\n", "in.tsv:1: \"1.5\" is not a whole number"},
      {"1 1 1e99\n", "in.tsv:1: \"1e99\" is not a finite single-precision number"},
      {"1;1;1,024\n",
       "in.tsv:1: \"1,024\" is ambiguous: write decimals with a point, and thousands with no "
       "separator"},
      {"1.000;1;1\n", "in.tsv:1: \"1.000\" is ambiguous: write whole numbers with no separator"},
      {"3000000000 1 1\n", "in.tsv:1: row 3000000000 is outside 1 to 100000000"},
      {"just some words\n", "in.tsv: holds no rows of numbers"},
      {std::string("\xFF\xFE"
                   "1\0\t\0",
                   6),
       "in.tsv:1: this is not UTF-8 text (it holds zero bytes, as UTF-16 and binary files do)"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(error(text), EndsWith(message));
}

TEST_F(Files, DenseTextIsNeverReadAsSomethingElse) {
  const auto read_four = [&](const std::string& text) {
    return to_dense(read_input(write("in.csv", text), 4));
  };
  const auto refusal = [&](const std::string& text) {
    return input_error([&] { read_four(text); });
  };
  EXPECT_THAT(read_four("g,h,i,j\n4,3,2,1\n"), ElementsAre(4, 3, 2, 1));
  EXPECT_THAT(refusal("age,source,target,weight\n4,3,2,1\n"), HasSubstr("or triples by the names"));
  EXPECT_THAT(refusal("1\t\t2\t3\t4\n1\t2\t\t3\t4\n"), HasSubstr("in.csv:1: two tabs"));
  EXPECT_THAT(read_four("\t\t1\t2\t3\t4\t\t# note\n"), ElementsAre(1, 2, 3, 4));
  for (const std::string first : {"?,?,?,?", "-,-,-,-", "True,False,True,False"})
    EXPECT_THAT(refusal(first + "\n5,6,7,8\n"), HasSubstr("in.csv:1: "));
}

TEST_F(Files, AWrittenRowThatCountsIsNoHeader) {
  io::write_matrix(folder() / "m.csv", dense({{0, 1}, {1, 0}}));
  EXPECT_THAT(to_dense(read_input(folder() / "m.csv", 2)), ElementsAre(0, 1, 1, 0));
}

TEST_F(Files, WrongOptionsAndPathsAreInputErrors) {
  EXPECT_THAT(input_error([&] { read_input(write("in.tsv", "1 1 1"), 4, {.index_base = -1}); }),
              HasSubstr("must be 0 or 1"));
  create_symlink(folder() / "loop", folder() / "loop");
  EXPECT_THAT(input_error([&] { read_network(folder() / "loop"); }), HasSubstr("loop: "));
}

TEST_F(Files, LongFilesKeepTheirLineNumbersAcrossChunks) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    std::string text;
    for (int row = 1; row <= 70000; ++row) text += fmt::format("{}\t2\t{}{}", row, row, end);
    const auto values = read(text);
    ASSERT_EQ(values.size(), 140000);
    for (int row = 0; row < 70000; ++row) ASSERT_EQ(values[2 * row + 1], row + 1);
    EXPECT_THAT(error(fmt::format("{0}1 1 x{1}{0}1 1 y", text, end)),
                EndsWith(":70001: \"x\" is not a number"));
  }
}

TEST_F(Files, ReadsEveryKindOfMatrixMarket) {
  const auto market = [&](const std::string& rest) {
    return read("%%MatrixMarket matrix " + rest, "in.mtx");
  };
  EXPECT_THAT(market("coordinate real general\n2 2 2\n1 1 1\n1 1 2\n"), ElementsAre(3, 0, 0, 0));
  EXPECT_THAT(market("coordinate real symmetric\n2 2 2\n1 1 1\n2 1 2\n"), ElementsAre(1, 2, 2, 0));
  EXPECT_THAT(market("coordinate integer skew-symmetric\n2 2 1\n2 1 2\n"),
              ElementsAre(0, -2, 2, 0));
  EXPECT_THAT(market("coordinate pattern general\n2 2 1\n1 2\n"), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(market("array real general\n2 2\n1\n2\n3\n4\n"), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(market("array real symmetric\n2 2\n1\n2\n3\n"), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(market("array real skew-symmetric\n2 2\n5\n"), ElementsAre(0, -5, 5, 0));
  EXPECT_THAT(read("\n %%matrixMARKET Matrix COORDINATE Real General\n\n% note\n1 2 2\n\n1 1 "
                   "12.\n1 2 -2.5E1"),
              ElementsAre(12, -25));
}

TEST_F(Files, BadMatrixMarketNamesTheFileLineAndCause) {
  const auto market = [&](const std::string& rest) {
    return error("%%MatrixMarket matrix " + rest, "in.mtx");
  };
  EXPECT_THAT(market("coordinate real general\n2 2 3\n1 1 1\n"),
              EndsWith("in.mtx:2: the header promises 3 entries but the file holds 1"));
  EXPECT_THAT(market("coordinate real general\n2 2 1\n1 x 2\n"),
              EndsWith("in.mtx:3: \"x\" is not a number"));
  EXPECT_THAT(market("coordinate real general\n2 2 1\n1 5 2\n"),
              EndsWith("in.mtx:3: column 5 is outside 1 to 2"));
  EXPECT_THAT(market("coordinate complex general\n"),
              HasSubstr("in.mtx:1: \"complex\" is not supported"));
  EXPECT_THAT(market("coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n"),
              HasSubstr("both sides of its diagonal"));
  EXPECT_THAT(market("coordinate real skew-symmetric\n2 2 1\n1 1 5\n"),
              HasSubstr("an entry on its diagonal"));
  EXPECT_THAT(market("coordinate real general\n"), HasSubstr("ends before the line of sizes"));
  EXPECT_THAT(market("array real general\n99999999 2\n1\n"),
              HasSubstr("promises 199999998 entries"));
  EXPECT_THAT(market("coordinate real general\n1 3 0\n"),
              EndsWith("has 3 columns, but the network has 2 inputs"));
  EXPECT_THAT(error("2 2 1\n1 1 1\n", "in.mtx"),
              EndsWith("in.mtx:1: the %%MatrixMarket banner is missing"));
}

TEST_F(Files, EveryMatrixFormatKeepsEveryBit) {
  for (int seed = 0; seed < 10; ++seed) {
    Random random = seeded(seed);
    const int rows = pick(random, 1, 70);
    const int columns = pick(random, 4, 70);
    const SparseMatrix matrix =
        with_values(awkward_weights(random, rows, columns, 1),
                    [&](float value) { return std::ldexp(value, 25 * seed - 135); });
    for (const char* name : {"m.tsv", "m.csv", "m.mtx", "m.npy", "m.NPZ"}) {
      io::write_matrix(folder() / name, matrix);
      EXPECT_EQ(to_dense(io::read_matrix(folder() / name, {.rows = rows, .columns = columns})),
                to_dense(matrix))
          << name << ", seed " << seed;
    }
  }
}

TEST_F(Files, AStoredNpzWithAnyByteChangedIsRefusedOrReadRight) {
  const SparseMatrix matrix = dense({{1, 0}, {0, 0}, {3, 4}});
  io::write_matrix(folder() / "whole.npz", matrix);
  ASSERT_TRUE(io::Reader(folder() / "whole.npz").reads_in_parallel());
  const std::string whole = contents_of(folder() / "whole.npz");
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    try {
      EXPECT_EQ(read(damaged, "in.npz"), to_dense(matrix)) << "byte " << at;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("in.npz"));
      ++refused;
    }
  }
  EXPECT_GT(refused, whole.size() / 2);
}

TEST_F(Files, ALargeNpzTellsItsRowsBeforeItIsRead) {
  const ThreadLimit limit(2);
  const SparseMatrix matrix = generate::random_input(900, 2000, 0.4, 0);
  io::write_matrix(folder() / "large.npz", matrix);
  io::EarlyNpz npz(folder() / "large.npz");
  EXPECT_EQ(npz.rows_of(900), 2000);
  EXPECT_EQ(npz.rows_of(901), std::nullopt) << "the error should not wait for a plan";
  EXPECT_EQ(to_dense(npz.take().value_or(SparseMatrix())), to_dense(matrix));
  io::write_matrix(folder() / "large.npy", matrix);
  EXPECT_EQ(io::EarlyNpz(folder() / "large.npy").rows_of(900), std::nullopt);
}

TEST_F(Files, LayerFilesAndCategoriesComeBackAsTheyWent) {
  for (int seed = 0; seed < 5; ++seed) {
    Random random = seeded(seed);
    const int neurons = pick(random, 4, 50);
    const SparseMatrix weights = awkward_weights(random, neurons, neurons, 0.5);
    const auto path = folder() / std::to_string(seed);
    io::write_layer_files(path, Network({Layer{weights}}));
    EXPECT_EQ(to_dense(read_network(path, {.bias = 0}).layers()[0].weights), to_dense(weights));
    std::vector<std::int64_t> rows;
    for (int i = 0; i < 10 * seed; ++i) rows.push_back(i * 1000 + pick(random, 0, 999));
    io::OutputFile file(path / "rows.txt");
    io::write_categories(file, rows);
    file.commit();
    EXPECT_EQ(io::read_categories(path / "rows.txt"), rows);
  }
}

TEST_F(Files, ReadsCategoriesAsAListOrAVector) {
  EXPECT_THAT(io::read_categories(write("c.tsv", "category\r\n7\r\n\r\n2\r\n")), ElementsAre(1, 6));
  EXPECT_THAT(io::read_categories(write(
                  "c.mtx", "%%MatrixMarket matrix coordinate pattern general\n9 1 2\n7 1\n2 1\n")),
              ElementsAre(1, 6));
  EXPECT_THAT(input_error([&] { io::read_categories(write("c.tsv", "1\n2 3\n")); }),
              HasSubstr("c.tsv:2: expected one row number"));
  EXPECT_THAT(input_error([&] { io::read_categories(write("c.tsv", "<html>Not Found</html>")); }),
              HasSubstr("holds no row numbers"));
}

TEST_F(Files, AMissingFirstCategoryIsNoHeader) {
  for (const std::string first : {"n/a", "#REF!", "NULL", "None"}) {
    EXPECT_THAT(input_error([&] { io::read_categories(write("c.txt", first + "\n2\n")); }),
                HasSubstr("c.txt:1: "));
  }
}

TEST_F(Files, LayersGoInNumericalOrder) {
  for (int layer = 1; layer <= 11; ++layer) {
    write(fmt::format("N2-L{}.TSV", layer), fmt::format("1 1 {}\n", layer));
  }
  write("notes.txt", "not a layer");
  const Network network = read_network(folder(), {.layers = 10, .bias = -1, .cap = 5});
  ASSERT_EQ(network.layers().size(), 10);
  EXPECT_THAT(to_dense(network.layers()[1].weights), ElementsAre(2, 0, 0, 0));
  EXPECT_THAT(network.layers()[9].bias, ElementsAre(-1));
  EXPECT_EQ(network.layers()[9].clamp.high, 5);
}

TEST_F(Files, AFolderThatIsNoNetworkSaysWhy) {
  EXPECT_THAT(network_error(), HasSubstr("holds no layer files"));
  write("n2-l1.tsv", "1 1 1\n");
  EXPECT_THAT(network_error({}), HasSubstr("--bias is needed"));
  EXPECT_THAT(network_error({.layers = 2, .bias = 0}),
              HasSubstr("has 1 layers, but 2 were asked for"));
  write("n2-l3.tsv", "1 1 nan\n");
  EXPECT_THAT(network_error(), HasSubstr("layer 2 is missing"));
  write("n2-l2.tsv", "");
  EXPECT_THAT(network_error(), HasSubstr("n2-l3.tsv:1: \"nan\" is not a finite"));
  write("n2-l2.mtx", "");
  EXPECT_THAT(network_error(), HasSubstr("are both layer 2"));
}

TEST_F(Files, APackedNetworkKeepsEverything) {
  for (int seed = 0; seed < 6; ++seed) {
    Random random = seeded(seed);
    const Network plain = awkward_network(random);
    const Network network({plain.layers().begin(), plain.layers().end()},
                          static_cast<Ending>(seed % 3));
    io::write_packed(folder() / "net.safetensors", network);
    const SparseMatrix input = awkward_input(random, 5, network.inputs());
    const EngineOptions options{.device = Device::cpu};  // Devices round differently.
    EXPECT_EQ(Engine(read_network(folder() / "net.safetensors"), options).run(input).values,
              Engine(network, options).run(input).values);
  }
}

TEST_F(Files, ADamagedPackedNetworkIsRefused) {
  io::write_packed(folder() / "net.safetensors",
                   Network({{dense({{1, 2}, {0, 3}}), {-1, 2}, BiasRule::always, {0, 32}}}));
  const std::string bytes = contents_of(folder() / "net.safetensors");
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string flipped = bytes;
    flipped[at] ^= 1;
    EXPECT_THAT(input_error([&] { read_network(write("bad.safetensors", flipped)); }),
                HasSubstr("bad.safetensors: "))
        << at;
    EXPECT_THAT(input_error([&] { read_network(write("bad.safetensors", bytes.substr(0, at))); }),
                HasSubstr("cut off"))
        << at;
  }
}

TEST_F(Files, APackedNetworkWithAnUnknownWordIsRefused) {
  io::write_packed(folder() / "net.safetensors", Network({{dense({{1}})}}, Ending::softmax));
  for (const std::string word : {"softmax", "always"}) {
    io::Safetensors file = io::open_safetensors(folder() / "net.safetensors");
    std::string& text = file.metadata["network"];
    text[text.find(word)] = 'X';
    file.metadata["checksum"] = fmt::format("{:016x}", hash_of(text));
    EXPECT_THAT(input_error([&] { io::read_packed(file, std::nullopt); }),
                HasSubstr(word.substr(1) + "\" is not a word"));
  }
}

TEST_F(Files, ASnapshotKeepsWhatItReadAndNoticesAChange) {
  const io::Snapshot snapshot(write("model", "abcdef"));
  const std::string_view first = snapshot.read_text(snapshot.bytes().first(3));
  write("model", "uvwxyz!");
  EXPECT_EQ(first, "abc");
  EXPECT_THAT(input_error([&] { std::ignore = snapshot.read(snapshot.bytes().last(3)); }),
              HasSubstr("changed while it was read"));
}

TEST_F(Files, AReplacedOutputKeepsItsPermissions) {
  const auto path = write("out.tsv", "old");
  permissions(path, std::filesystem::perms::owner_all);
  io::OutputFile(path).commit();
  EXPECT_EQ(status(path).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(Files, AnOutputFollowsALinkWhoseTargetIsYetToBeMade) {
  std::filesystem::create_symlink("out.tsv", folder() / "latest.tsv");
  io::OutputFile file(folder() / "latest.tsv");
  file.write("new");
  file.commit();
  EXPECT_TRUE(is_symlink(folder() / "latest.tsv"));
  EXPECT_EQ(contents_of(folder() / "out.tsv"), "new");
}

TEST_F(Files, AnOutputThatLinksToItselfIsRefused) {
  std::filesystem::create_symlink("a.tsv", folder() / "a.tsv");
  std::filesystem::create_symlink("absent/../b.tsv", folder() / "b.tsv");
  for (const std::string name : {"a.tsv", "b.tsv"}) {
    EXPECT_THAT(input_error([&] { io::OutputFile(folder() / name).commit(); }),
                HasSubstr(name + ": Too many levels of symbolic links"));
  }
}

TEST_F(Files, AnUnfinishedOutputLeavesTheOldFile) {
  const auto path = write("out.tsv", "old");
  io::OutputFile(path).write("new");
  EXPECT_EQ(contents_of(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 1);
}

}  // namespace
}  // namespace sparseline::test
