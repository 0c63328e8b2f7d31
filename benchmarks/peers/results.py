"""What compare.py measured: as a file, and as a Markdown table."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

VERSION = 1
OURS = "graph_tune"
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
# Timed in the same turns, but neither checked nor counted in the speed-up. The engine is before the colon.
NARROW = {
    "openvino-default": "OpenVINO's default",
    "onnxruntime:int8": "ONNX Runtime int8",
    "openvino-default:int8": "OpenVINO int8",
    f"{OURS}:int8": "graph_tune int8",
}


@dataclass
class Row:
    """One network. An engine is in `ms` or in `failures`, never in both."""

    network: str
    ms: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def speed_up(self) -> float | None:
        """Over the fastest peer that gave the right outputs."""
        peers = [ms for engine, ms in self.ms.items() if engine in PEERS]
        return min(peers) / self.ms[OURS] if peers and OURS in self.ms else None


@dataclass
class Results:
    cpu: str
    threads: int
    versions: dict[str, str]  # of each peer
    rows: list[Row] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != VERSION:
                raise ValueError(f"it has version {stored['version']}")
            return Results(
                stored["cpu"], stored["threads"], stored["versions"], [Row(**r) for r in stored["rows"]]
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"{path}: not the results of compare.py: {error}") from error

    def mean_speed_up(self) -> float | None:
        ratios = [ratio for row in self.rows if (ratio := row.speed_up())]
        return statistics.geometric_mean(ratios) if ratios else None

    def setting(self) -> str:
        return f"{self.cpu}, {self.threads} thread{'s' * (self.threads != 1)}, fp32 unless it says otherwise"

    def narrow(self) -> list[str]:
        return [engine for engine in NARROW if any(engine in row.ms for row in self.rows)]

    def table(self) -> str:
        def times(ratio: float | None) -> str:
            return "-" if ratio is None else f"{ratio:.2f}x"

        engines, names = [*self.narrow(), *self.versions, OURS], PEERS | NARROW
        lines = [["network", *(f"{names.get(e, e)} (ms)" for e in engines), "over the fastest peer", "error"]]
        lines.append(["---", *["---:"] * (len(engines) + 2)])
        for row in self.rows:
            cells = [f"{row.ms[engine]:.2f}" if engine in row.ms else "-" for engine in engines]
            error = f"{row.errors[OURS]:.0e}" if OURS in row.errors else "-"
            lines.append([row.network.replace("|", r"\|"), *cells, times(row.speed_up()), error])
        lines.append(["geometric mean", *[""] * len(engines), times(self.mean_speed_up()), ""])
        versions = ", ".join(f"{PEERS[peer]} {version}" for peer, version in self.versions.items())
        notes = [
            f"- {row.network}, {engine}: {why}" for row in self.rows for engine, why in row.failures.items()
        ]
        return "\n".join(
            [*(f"| {' | '.join(line)} |" for line in lines), "", f"{self.setting()}. {versions}.", *notes]
        )
