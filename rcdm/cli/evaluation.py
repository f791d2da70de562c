"""The commands that score, compare and benchmark networks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rcdm import pretrained
from rcdm.cli.arguments import (
    BASICSR_COMMAND_SETTINGS,
    CleanPath,
    Device,
    NoisyPath,
    OutputPath,
    Overwrite,
    Plugins,
    Steps,
    Weights,
)

app = typer.Typer()
submit_app = typer.Typer(help="Write a benchmark's submission.", no_args_is_help=True)
app.add_typer(submit_app, name="submit")


@app.command(**BASICSR_COMMAND_SETTINGS)
def test(context: typer.Context) -> None:
    """Score a checkpoint from an option file, with BasicSR's flags."""
    from rcdm_model.runner import launch

    launch.launch_testing(context.args)


def _load_benchmark_denoiser(weights: Path | None, device: str | None, steps: int | None) -> Callable[..., Any]:
    """Returns a denoiser in fp32 that stretches no crop, as in `rcdm test`."""
    from rcdm.inference.denoiser import Denoiser

    return partial(Denoiser(weights, device, steps, bf16=False), value_range=(0, 1))


@submit_app.command("sidd")
def submit_sidd(
    blocks: Annotated[Path, Argument(help="BenchmarkNoisyBlocksSrgb.mat")],
    output_path: OutputPath = Path("SubmitSrgb.csv"),
    weights: Weights = None,
    steps: Steps = None,
    device: Device = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """The CSV that the SIDD benchmark takes."""
    from rcdm_model.evaluation import submissions

    submissions.write_sidd_submission(_load_benchmark_denoiser(weights, device, steps), blocks, output_path, overwrite)


@submit_app.command("dnd")
def submit_dnd(
    directory: Annotated[Path, Argument(help="Holds info.mat and images_srgb.")],
    output_path: OutputPath = Path("dnd_submission"),
    weights: Weights = None,
    steps: Steps = None,
    device: Device = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """The bundled .mat files that the DND benchmark takes."""
    from rcdm_model.evaluation import submissions

    submissions.write_dnd_submission(
        _load_benchmark_denoiser(weights, device, steps), directory, output_path, overwrite
    )


@app.command()
def compare(
    noisy: NoisyPath,
    clean: CleanPath,
    models: Annotated[
        list[str] | None,
        Argument(help="Checkpoints, ONNX files, BasicSR option files, or `shipped`.", show_default="shipped"),
    ] = None,
    output_path: OutputPath = Path("results/compare"),
    lpips: Annotated[bool, Option(help="Score LPIPS, which downloads VGG-16 once.")] = True,
    device: Device = None,
    plugins: Plugins = None,
) -> None:
    """Score denoisers on one set of pairs: a table, a plot and a contact sheet of crops."""
    from rcdm.inference.engines.onnx_engine import OnnxEngine
    from rcdm_model.evaluation import comparison, denoisers

    sources = denoisers.ModelSources({"shipped": pretrained.WEIGHTS}, OnnxEngine)
    comparison.compare_models(noisy, clean, models or ["shipped"], sources, output_path, lpips, device)


@app.command()
def ablate(
    plan: Annotated[
        str, Option("-opt", "--opt", help="ablation/small.yml, ablation/paper.yml, or your own.")
    ] = "ablation/small.yml",
    force_yml: Annotated[list[str] | None, Option("--force_yml", help="SECTION:KEY=VALUE, for every run.")] = None,
    lpips: Annotated[bool, Option(help="Score LPIPS, which downloads VGG-16 once.")] = True,
) -> None:
    """Train and score the paper's experiments. Run it again to resume after an interruption."""
    from rcdm_model.evaluation import ablation

    ablation.run_ablation(plan, force_yml or [], lpips)


@app.command()
def bench(
    sizes: Annotated[str, Option(help="Image sizes.")] = "256x256,1024x1024,4000x3000,1001x667",
    work: Annotated[
        str, Option(help="Any of denoise and raw (pretrained weights), call (a preset) and train (meant for a GPU).")
    ] = "denoise,call",
    preset: Annotated[str, Option(help="The network of call and train: tiny, small, base or paper.")] = "base",
    best: Annotated[bool, Option(help="Also give the baselines bf16 and torch.compile, which takes minutes.")] = True,
    rounds: Annotated[int, Option(min=1, help="Timed runs of each.")] = 5,
    limit: Annotated[float, Option(help="Skip a run that is expected to take more seconds than this.")] = 60,
    device: Device = None,
    output_path: OutputPath = Path("results/bench"),
) -> None:
    """Time RCDM and its baselines side by side."""
    from rcdm.inference.denoiser import Denoiser
    from rcdm.inference.engines.runtime import onnxruntime
    from rcdm.inference.raw_denoiser import RawDenoiser
    from rcdm_arch.devices import select_device
    from rcdm_model.evaluation import benchmark

    denoiser = Denoiser(device=device)
    benchmark.run_benchmark(
        benchmark.Runtimes(denoiser, lambda: RawDenoiser(device="cpu"), onnxruntime.InferenceSession),
        select_device(denoiser.device),
        sizes.split(","),
        work.split(","),
        preset,
        best,
        rounds,
        limit,
        output_path,
    )
