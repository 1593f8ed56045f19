"""`lab roofline FILE...` on other tools' files."""

import csv
import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from pytest import approx  # noqa: PT013

NCU = '"ID","Process ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
ROOFS = "memroofs 1000\nmem_roof_names 'HBM'\ncomproofs 7000\ncomp_roof_names 'FMA'\n"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def placed(sparseline):
    return lambda *arguments: sparseline.json("lab", "roofline", *arguments, "--svg", "chart.svg")


@pytest.fixture
def marks(tmp_path):
    """The places of the marks inside the chart's frame, of which none may lie outside it."""

    def read():
        paths = [p.get("d") for p in ET.parse(tmp_path / "chart.svg").iter(f"{SVG}path")]
        [frame] = (d for d in paths if re.fullmatch(r"M\d+ \d+H\d+V\d+H\d+z", d))
        left, top, right, bottom, _ = map(int, re.findall(r"\d+", frame))
        places = [
            tuple(map(float, m.groups())) for d in paths if (m := re.match(r"M(\S+) (\S+?)m", d))
        ]
        inside = [(x, y) for x, y in places if y < bottom + 50]  # The legend lies below.
        assert all(left < x < right and top < y < bottom for x, y in inside)
        return inside

    return read


def test_a_point_under_its_roof(given, placed, marks):
    found = placed(given(ROOFS + "# AI values follow\nAI 1\nFLOPS 500\nlabels 'a' 'surplus'\n"))
    assert [roof["ridge"] for roof in found["roofs"]] == [7, 7]
    [point] = found["points"]
    assert (point["bound_gflops"], point["bound_by"], point["share_of_bound"]) == (1000, "HBM", 0.5)
    assert found["notes"] == []
    assert len(marks()) == 1


def test_roofs_alone_are_drawn(given, placed, tmp_path):
    assert placed(given(ROOFS))["points"] == []
    assert len(list(ET.parse(tmp_path / "chart.svg").iter(f"{SVG}polyline"))) == 2


def test_the_axes_fit_any_points(given, placed, marks):
    found = placed(given(ROOFS + "AI 1e-4 2 3 4 5 6 7e4\nFLOPS 1e-2 2e2 3e2 4e2 5e2 6e2 7e3\n"))
    assert found["points"][6]["bound_by"] == "FMA"
    assert len(marks()) == 7


@pytest.mark.parametrize(
    "text",
    [
        "memroofs 9000 1000\nmem_roof_names 'L1''HBM'\n"
        "AI_HBM 2.5\nAI_L1 0.1\nFLOPS 450\nlabels 'a, b'",
        "\ufeffTitle\r\nMEMROOFS,9000,1000\r\n,,\r\nmem_roof_names,L1,HBM\r\n"
        'FLOPS,1\r\nlabels,"a, b"\r\n'
        "ai_l1;0,1\r\nAI_HBM\t2,5 # measured\r\nFLOPS 4.5e2",
    ],
)
def test_the_lowest_level_binds(given, placed, text):
    [point] = placed(given(text))["points"]
    assert (point["name"], point["intensity_L1"], point["intensity_HBM"]) == ("a, b", 0.1, 2.5)
    assert (point["bound_by"], point["share_of_bound"]) == ("L1", 0.5)


def test_main_memory_is_the_slowest_in_any_order(given, placed):
    roofs = "memroofs 100 1000\nmem_roof_names 'DRAM' 'L1'\n"
    [point] = placed(given(roofs + "AI 1\nFLOPS 90\n"))["points"]
    assert (point["bound_by"], point["share_of_bound"]) == ("DRAM", approx(0.9))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("memroofs 1000 100\nAI_L1 0.1\nFLOPS 90\n", "no roof is named L1"),
        (ROOFS + "AI 1\nFLOPS 90\nAI 2\n", ":7: the line replaces an earlier one"),
        (
            NCU + '"0","1","k","dram__bytes_read.sum","byte","8"\n',
            "not collected: dram__bytes_write",
        ),
    ],
)
def test_what_does_not_count_is_noted(sparseline, given, text, note):
    assert note in "".join(sparseline.json("lab", "roofline", given(text))["notes"])


def test_kernels_of_one_name_are_told_apart_by_their_paths(given, placed):
    files = [given(ROOFS + "AI 1\nFLOPS 9\nlabels 'k'\n", f"v{n}/out.txt") for n in (1, 2, 3)]
    names = [point["name"] for point in placed(*files)["points"]]
    assert names == ["k", "v2/out.txt: k", "v3/out.txt: k"]


def test_a_missing_measurement_is_reported_and_not_drawn(given, placed, marks):
    found = placed(given(ROOFS + "AI 1 nan 1 1\nFLOPS nan 5 0 5\nlabels 'a' 'b' 'c' 'd'\n"))
    assert found["points"][0]["gflops"] is None
    assert [note[0] for note in found["notes"]] == ["a", "b", "c"]
    assert len(marks()) == 1


def test_names_stay_text(sparseline, given, tmp_path):
    name = '=cmd(),"<b>&\x1b\udcff\uffff\ufffe'
    file = given(ROOFS + f"AI 1\nFLOPS 5\nlabels '{name}'\n")
    sparseline("lab", "roofline", file, "--svg", "chart.svg", "--csv", "table.csv")
    shown = '=cmd(),"<b>& \ufffd\ufffd\ufffd'
    assert f"1. {shown}" in [
        text.text for text in ET.parse(tmp_path / "chart.svg").iter(f"{SVG}text")
    ]
    *_, row = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert (row["table"], row["name"], row["gflops"], row["seconds"]) == (
        "points",
        "'" + shown,
        "5.0",
        "",
    )
    assert "would be overwritten" in sparseline.error("lab", "roofline", file, "--csv", file)


FFMA = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum"


def launch(number, rows):
    return "".join(f'"{number}","7","k<1, 2>","{m}","{u}","{v}"\n' for m, u, v in rows)


@pytest.mark.parametrize(
    "rows",
    [
        [("gpu__time_duration.sum", "usecond", "2,000"), (FFMA, "inst", "3,000,000"),
         ("dram__bytes.sum", "Mbyte", "1.5"), ("other", "%", "text")],
        [("gpu__time_duration.sum", "ns", "2.000.000"), (FFMA, "inst", "3.000.000"),
         ("dram__bytes_read.sum", "Kbyte", "999,5"), ("dram__bytes_write.sum", "byte", "500.500")],
        [("smsp__cycles_elapsed.avg", "cycle", "3e6"),
         ("smsp__cycles_elapsed.avg.per_second", "cycle/nsecond", "1.5"),
         (FFMA.replace("sm", "smsp") + ".per_cycle_elapsed", "inst/cycle", "1"),
         ("dram__bytes.sum.per_second", "Gbyte/s", "0.75")],
        [("Duration", "ms", "2"), (FFMA, "inst", "3000000"),
         ("dram__sectors_read.sum", "sector", "46875")],
    ],
)  # fmt: skip
def test_ncu_in_any_units(given, placed, rows):
    [point] = placed(given("output\n==PROF== done\n" + NCU + launch(0, rows) + "bye\n"))["points"]
    assert point["name"] == "k<1, 2>"
    assert [point[key] for key in ["seconds", "gflops", "intensity_HBM"]] == approx([2e-3, 3, 4])


def test_ncu_rules_may_run_over_several_lines(given, placed):
    rule = '"0","7","k<1, 2>","","","","Advice:\n\n== ""more"",\n1,2 and the end"\n'
    text = NCU + launch(0, [("Duration", "s", "1")]) + rule + launch(0, [(FFMA, "inst", "1e9")])
    assert [point["gflops"] for point in placed(given(text))["points"]] == [2]


def ncu_page(title, rows):
    rule = "    " + "-" * 52 + " ----------- ------------\n"
    table = "".join(f"    {name:52} {unit:>11} {value:>12}\n" for name, unit, value in rows)
    return f"  {title}\n    Section: Command line profiler metrics\n{rule}{table}{rule}\n"


@pytest.mark.parametrize(
    "title",
    [
        "k<1, 2>(int) (8, 1, 1)x(64, 1, 1), Context 1, Stream 7, Device 0, CC 9.0",
        "k<1, 2>(int), 2020-Jul-04 10:00:00, Context 1, Stream 7",
    ],
)
def test_ncu_as_text(sparseline, given, placed, title):
    rows = [("Duration", "usecond", "2,000"), (FFMA, "inst", "3,000,000")]
    rows += [("lts__t_bytes.sum", "", "(!) n/a"), ("dram__bytes.sum", "Mbyte", "1.50")]
    text = "Duration 5\n[7] a.out@host\n" + 2 * ncu_page(title, rows)
    first, second = placed(given(text))["points"]
    assert (first["name"], second["name"]) == ("launch 0: k<1, 2>(int)", "launch 1: k<1, 2>(int)")
    keys = ["seconds", "gflops", "intensity_L2", "intensity_HBM"]
    assert [second[key] for key in keys] == approx([2e-3, 3, None, 4])
    cut = given(text[: text.rindex("50")])
    assert "the table is cut off" in sparseline.error("lab", "roofline", cut)


def test_ncu_says_how_half_precision_is_counted(given, placed):
    rows = [("Duration", "ms", "1"), (FFMA.replace("ffma", "hfma"), "inst", "1e6")]
    found = placed(given(NCU + launch(0, rows)))
    assert found["points"][0]["gflops"] == 2
    assert "Nsight's own roofline counts two" in found["notes"][0]


def test_ncu_launches_merge_and_meet_the_roof_of_their_precision(given, placed):
    rows = [("Duration", "s", "1"), ("dram__bytes.sum", "byte", "1")]
    tensor = ("sm__inst_executed_pipe_tensor.sum", "inst", "1e9")
    file = given(
        NCU + "".join(launch(i, [*rows, tensor, (FFMA, "inst", f"{i}e9")]) for i in (1, 3))
    )
    roofs = given("memroofs 5\ncomproofs 90 40 20\ncomp_roof_names 'FP16' 'FP32' 'FP64'", "roofs")
    assert [point["gflops"] for point in placed(file, roofs)["points"]] == [2, 6]
    [merged] = placed(file, roofs, "--merge-launches")["points"]
    assert (merged["seconds"], merged["gflops"], merged["bound_by"]) == (2, 4, "FP32")
    assert placed(file, "--tensor-flops", 512)["points"][0]["gflops"] == 514


def test_nvprof_metrics_with_the_time_of_a_summary_or_a_trace(given, placed):
    metrics = """==1== Metric result:
Invocations     Metric Name      Metric Description         Min         Max         Avg
Device "Tesla V100 (0)"
    Kernel: add(long, double*)
          2             flop_count_dp   FLOPs (Double)  1  3  6.4000e+07
          2    dram_read_transactions   Device Memory Read Transactions   1   2   750000
          2   dram_write_transactions   Device Memory Write Transactions   1   2   250000
          2      l2_read_transactions   L2 Read Transactions   1   2   4000000
"""
    summary = " GPU activities:   99.00%  4.00ms    2  2.00ms  1.50ms  2.50ms  add(long, double*)\n"
    trace = "".join(
        f"1.25s  {t}ms  (8 1 1)  (16 1 1)  32  0B  add(long, double*) [12]\n" for t in (1, 3)
    )
    for times in [summary, trace]:
        [point] = placed(given(times + metrics))["points"]
        assert [point[key] for key in ["gflops", "intensity_L2", "intensity_HBM"]] == approx(
            [32, 0.5, 2]
        )
    assert "hold no time" in placed(given(metrics))["notes"][0]


LIKWID = [
    ["Metric", "HWThread 0", "HWThread 1"],
    ["Runtime (RDTSC) [s]", "1.5", "2"],
    ["DP [MFLOP/s]", "1000", "3000"],
    ["AVX DP [MFLOP/s]", "900", "900"],
    ["Memory data volume [GBytes]", "4", "0"],
    ["Metric", "Sum", "Min", "Max", "Avg"],
    ["DP [MFLOP/s] STAT", "4000", "1000", "3000", "2000"],
]
LIKWID_L2 = [
    LIKWID[0],
    ["Runtime (RDTSC) [s]", "3", "3"],
    ["L2 data volume [MBytes]", "8000", "8000"],
]


def test_likwid_on_several_cores_and_groups(given, placed):
    ruled = commas = ""
    for group, rows in [("MEM_DP", LIKWID), ("L2", LIKWID_L2)]:
        ruled += f"Region solve, Group 1: {group}\n" + "".join(
            f"| {' | '.join(r)} |\n" for r in rows
        )
        commas += f"TABLE,Region solve,Group 1 Raw,{group},2,,\n"
        commas += f"TABLE,Region solve,Group 1 Metric,{group},4,,\n"
        commas += "".join(",".join(row) + ",,\n" for row in rows)
    for text in [ruled, commas]:
        [point] = placed(given(text))["points"]
        keys = ["name", "seconds", "gflops", "intensity_DRAM", "intensity_L2"]
        assert [point[key] for key in keys] == ["solve", 2, 4, 2, 0.5]


def likwid(group, row, regions=("solve",)):
    table = f"| Runtime (RDTSC) [s] | 2 |\n| {row} |\n"
    return "".join(f"Region {region}, Group 1: {group}\n{table}" for region in regions)


def test_likwid_with_a_file_for_each_group_and_version(given, placed):
    flops = [given(likwid("FLOPS_DP", f"DP [MFLOP/s] | {n}000"), f"v{n}/flops") for n in (1, 3)]
    moved = [given(likwid("MEM", f"Memory data volume [GBytes] | {n}"), f"m{n}") for n in (1, 2)]
    points = placed(*flops, *moved)["points"]
    assert [(p["name"], p["intensity_DRAM"]) for p in points] == [
        ("solve", 2),
        ("v3/flops: solve", 3),
    ]


def test_likwid_packed_operations_serve_only_where_nothing_counts_all(given, placed):
    packed = given(likwid("FLOPS_AVX", "Packed DP MFLOP/s | 3000"))
    found = placed(packed)
    assert found["points"][0]["gflops"] == 3
    assert "only packed AVX" in found["notes"][0]
    whole = given(likwid("FLOPS_DP", "DP MFLOP/s | 4000"), "whole")
    assert placed(packed, whole)["points"][0]["gflops"] == 4


def test_volumes_without_flops_are_shown_with_one_note(sparseline, given, placed):
    files = [given(likwid("MEM", "Memory data volume [GBytes] | 4", range(35))), given(ROOFS, "r")]
    found = placed(*files)
    assert [count["bytes_DRAM"] for count in found["counts"]] == [4e9] * 35
    assert found["notes"] == [
        "0, 1, 2 and 32 more: not fully drawn, because the FLOPs were not measured"
    ]
    assert "4.00 GB" in sparseline("lab", "roofline", *files).stdout


MIX = """# EMIT_GLOBAL_DYNAMIC_STATS
# $dynamic-counts
*elements_fp_double_8  7
*total  7
# EMIT_GLOBAL_DYNAMIC_STATS   EMIT# 2
# $global-dynamic-counts
#       iform                 count
*mem-read-64   100
*mem-write-8   200
*mem-read      100
*elements_fp_double_8  1000
*elements_fp_single_1  3000
*elements_i32_4  55
VFMADD231PD_ZMMf64_MASKmskw_ZMMf64_MEMf64_AVX512  500
VFNMSUB213SS_XMMdq_XMMd_XMMd  200
VFMADDSUB132PS_YMMqq_YMMqq_YMMqq  100
*total  9999
"""
EVENTS = ["UNC_M_CAS_COUNT.RD[UNIT0]", "UNC_M_CAS_COUNT.WR[UNIT1]", "UNC_E_RPQ_INSERTS[UNIT0]"]
SUMMARY = "Package,Hardware Event Count:INST_RETIRED.ANY"
SUMMARY += "".join(f",Uncore Event Count:{event}" for event in EVENTS)
SUMMARY += "\npackage_0,999,10,5,40\npackage_1,999,7,3,10\n"


def test_sde_and_vtune_make_one_point(given, placed):
    mix, summary = given(MIX, "mix"), given(SUMMARY, "summary")
    found = placed(summary, mix, "--seconds", 1e-6)
    assert found["counts"] == [
        {"name": "mix", "flops": 16000, "bytes_L1": 8000, "bytes_MCDRAM": 3200, "bytes_DRAM": 1600}
    ]
    [point] = found["points"]
    assert [point[key] for key in ["gflops", "intensity_L1", "intensity_DRAM"]] == approx(
        [16, 2, 10]
    )
    ranks = placed(mix, given(MIX.replace("double_8 ", "double_8_masked "), "other"))
    assert ranks["counts"][0]["flops"] == 24000
    assert all(word in "".join(ranks["notes"]) for word in ["added up", "--seconds", "masked"])


def test_a_time_is_only_for_sde_and_vtune(sparseline, given):
    assert "none is named" in sparseline.error("lab", "roofline", given(ROOFS), "--seconds", 1)
    assert "above 0" in sparseline.error("lab", "roofline", given(MIX), "--seconds", 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MIX[: MIX.index("VFM")], "is cut off before *total"),
        (MIX[: MIX.index("# $global")], "has no $global-dynamic-counts"),
        (MIX.replace("_YMMqq", ""), 'file.txt:16: "vfmaddsub132ps" does not say how wide'),
        (SUMMARY[:-4], "file.txt:3: the row has 4 cells"),
        (SUMMARY.splitlines()[0], "has no package's memory counters"),
        ("", "file.txt: the file is empty"),
        ("some notes\n", "is not plot data"),
        (ROOFS + "AI 1 x\n", 'file.txt:5: "x" is not a number'),
        (ROOFS + "AI 1\nFLOPS 5 6\n", "file.txt:5: there are 1 intensities, but FLOPS has 2"),
        (ROOFS + "labels 'a' 'b", "file.txt:5: the line is cut off"),
        ("memroofs -5\n", "cannot be a measurement"),
        (NCU + launch(0, [(FFMA, "inst", "1,234")])[:-4], "file.txt:2: the row is cut off"),
        (NCU + '"0","7","k"', "file.txt:2: the row is cut off"),
        (NCU + launch(0, [(FFMA, "inst", "many")]), 'file.txt:2: "many" is not a number'),
        (NCU + launch(0, [(FFMA, "furlong", "1")]), 'file.txt:2: the unit "furlong"'),
        (NCU + launch(0, [("gpu__time_duration.sum", "", "2")]), "has no unit"),
        (NCU, "holds no launches"),
        ("| Runtime (RDTSC) [s] | 1 |\n| DP [MFLOP/s] | 21", "file.txt:2: the row is cut off"),
        ("| Runtime (RDTSC) [s] | soon |\n", 'file.txt:1: "soon" is not a number'),
        ('{"empirical": {\n"gbytes": ', "file.txt: parse error at line 2"),
        ('{"empirical": {"gbytes": {"data": [["L1", "x"]]}}}', "a name and a rate are needed"),
        ('{"empirical": {"metadata": {"SPARSELINE_PROFILE": 2}}}', "has version 2"),
    ],
)
def test_bad_files_name_the_line_and_leave_no_chart(sparseline, given, tmp_path, text, cause):
    assert cause in sparseline.error("lab", "roofline", given(text), "--svg", "chart.svg")
    assert not (tmp_path / "chart.svg").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gemm_smsp", [36.9844, 1858.25, 0.40002, 5.2555, 15.637]),
        ("gpp_output1", [30.4926, 85.1599, 2.0152, 4.0518, 5.0293]),
        ("h100_details", [0.000448032, 19181.95, 4.9137, 3.8211, 7.1499]),
        ("h100_raw_scaled", [0.000448, 19183.3, 4.9137, 3.8198, 7.1504]),
        ("gpp_output8", [None] * 5),
    ],
)
def test_real_ncu_files(placed, data, name, expected):
    last = placed(data / f"lab/ncu/{name}.csv")["points"][-1]
    keys = ["seconds", "gflops", "intensity_L1", "intensity_L2", "intensity_HBM"]
    assert [last[key] for key in keys] == approx(expected, rel=5e-5)


def test_a_real_page_of_ncu(placed):
    points = placed(Path(__file__).with_name("recorded") / "ncu-reduction.txt")["points"]
    assert [re.search(r"reduce<(\d+)>", point["name"])[1] for point in points] == ["1", "8", "64"]
    flops, seconds = 723_533_824 + 134_217_728 + 2 * 4_294_967_296, 959_534.27 / 1.96e9
    expected = [seconds, flops / seconds / 1e9, flops / 403.18e6, flops / 606.7e6, flops / 405.06e6]
    keys = ["seconds", "gflops", "intensity_L1", "intensity_L2", "intensity_HBM"]
    assert [points[-1][key] for key in keys] == approx(expected)


def test_real_likwid_and_plot_data(placed, data):
    _, function = placed(data / "lab/likwid/number_crunching_likwid.out")["points"]
    assert (function["name"], function["gflops"]) == ("function_a", approx(2.13373))
    assert function["intensity_DRAM"] == approx(0.2447, rel=1e-3)  # As LIKWID itself has it.
    assert [p["name"] for p in placed(data / "lab/nersc/data.txt")["points"]] == ["FMA, nw=1"]
    points = placed(data / "lab/nersc/data_hierarchical.txt")["points"]
    assert [point["name"] for point in points] == [f"nw={n}" for n in range(1, 7)]
    assert points[0]["bound_gflops"] == approx(2.584785579 * 828.758)


def test_real_likwid_in_a_file_for_each_group(given, placed, data):
    whole = data / "lab/likwid/number_crunching_likwid.out"
    parts = whole.read_text().split("INFO:")[1:]
    assert placed(*(given(part, f"{i}.txt") for i, part in enumerate(parts))) == placed(whole)


def test_a_real_mix_file(placed, data):
    [counts] = placed(data / "lab/sde/mix.txt")["counts"]
    assert (counts["flops"], counts["bytes_L1"]) == (15_465, 118_234_915)


def test_real_ert_files_come_back_as_they_went_in(placed, data, tmp_path):
    paths = sorted((data / "lab/ert").glob("*.json"))
    assert len(paths) == 3
    for path in paths:
        assert placed(path, "--ert-json", "out.json") == placed("out.json")
        original, written = (json.loads(p.read_text()) for p in (path, tmp_path / "out.json"))
        for source in ["empirical", "spec"]:
            for kind in ["gbytes", "gflops"]:
                assert written[source][kind]["data"] == original[source][kind]["data"]
