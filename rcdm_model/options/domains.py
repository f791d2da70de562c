"""Keeps a network and its datasets in one domain, so that a checkpoint records what it was trained on."""

from typing import Any

from basicsr.utils.registry import DATASET_REGISTRY

from rcdm_core.errors import RCDMError
from rcdm_model.options.parsing import Options
from rcdm_model.options.sections import find_component


def resolve_domain(options: Options, stored_domain: str | None) -> str:
    """Returns the domain of the network of `options`, and raises unless every dataset is in it.

    A dataset class may declare a `domain`. Any other dataset counts as sRGB, unless `network_g:domain` is explicit.

    Args:
        options: Those of a training or test run.
        stored_domain: That of `path:pretrain_network_g`, if it records one. Only training can change it.
    """
    dataset_domains = {
        key: getattr(find_component(dataset["type"], DATASET_REGISTRY, f"datasets:{key}:type"), "domain", None)
        for key, dataset in options["datasets"].items()
    }
    explicit_domain = options["network_g"].get("domain")
    training_domain = dataset_domains["train"] if options["is_train"] else None
    domain: str = explicit_domain or training_domain or stored_domain or "srgb"
    if not options["is_train"] and stored_domain not in (None, domain):
        weights_path = options["path"]["pretrain_network_g"]
        raise RCDMError(f"option 'network_g:domain' is {domain}, but {weights_path} has domain={stored_domain}")
    for key, dataset_domain in dataset_domains.items():
        if dataset_domain not in (None, domain):
            raise RCDMError(f"the network has domain={domain}, but datasets:{key} has domain={dataset_domain}")
        if dataset_domain is None and domain != "srgb" and not explicit_domain:
            raise RCDMError(
                f"the network has domain={domain}, but datasets:{key} is assumed to be sRGB: "
                "set network_g:domain to the domain of its pairs"
            )
    return domain


def preserve_mosaic_phase(dataset_options: dict[str, Any]) -> None:
    """Turns off the flips and rotations that `dataset_options` leaves to their defaults, in place."""
    for key in ("use_hflip", "use_rot"):
        if key in dataset_options and dataset_options[key] is None:
            dataset_options[key] = False
