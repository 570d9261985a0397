"""Provider options such as `enableInt64=1`, which decide the kernels that a session has."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from opgap.errors import OpgapError, choose
from opgap.registry.model import Option, Registration, Registry, Setting

Options = Mapping[str, str]
"""A value for each of some provider options, by key."""


def configure(registry: Registry, options: Options | None) -> Registry:
    """The registry of a session with these options. An option or a value that the source does not know is an error."""
    if not options:
        return registry
    given = {_find(registry, key, value): value for key, value in _as_text(options).items()}
    configured = replace(registry, options=with_values(registry.options, given))
    return with_kernels(configured, (*registry.kernels, *registry.inactive))


def with_values(options: Sequence[Option], values: Options) -> tuple[Option, ...]:
    return tuple(replace(option, value=values.get(option.key, option.value)) for option in options)


def with_kernels(registry: Registry, kernels: Sequence[Registration]) -> Registry:
    """Sorts `kernels` into those that the registry's options turn on, and those that they leave off."""
    settings = {provider: settings_of(registry.options, provider) for provider in {one.provider for one in kernels}}
    active = tuple(kernel for kernel in kernels if kernel.needs <= settings[kernel.provider])
    inactive = tuple(kernel for kernel in kernels if not kernel.needs <= settings[kernel.provider])
    return replace(registry, kernels=active, inactive=inactive)


def settings_of(options: Sequence[Option], provider: str) -> frozenset[Setting]:
    """The value that each of a provider's options has in effect. What another option implies wins over its own."""
    own = [option for option in options if option.provider == provider]
    values = {option.key: option.value for option in own}
    for _ in own:  # An implied option may imply a further one.
        values |= {key: "1" for option in own if values[option.key] == "1" for key in option.implies}
    return frozenset((key, value) for key, value in values.items() if value is not None)


def needs_of(
    present: Collection[frozenset[Setting]], every: Collection[frozenset[Setting]]
) -> list[frozenset[Setting]]:
    """The conditions of a kernel that is `present` in some of `every` settings. No setting meets two of them."""
    if not present or len(present) == len(every):
        return [frozenset()] if present else []

    def split_by(key: str) -> list[frozenset[Setting]]:
        return [
            needs | {setting}
            for setting in sorted({one for settings in every for one in settings if one[0] == key})
            for needs in needs_of([s for s in present if setting in s], [s for s in every if setting in s])
        ]

    differing = frozenset().union(*every) - frozenset.intersection(*every)
    return min(map(split_by, sorted(dict(differing))), key=lambda found: sum(map(len, found)))


def alternatives(registry: Registry, provider: str, op: str) -> Iterator[tuple[str, Registry]]:
    """Each `KEY=VALUE` that would change the provider's kernels for an operator, with that operator's registry then.

    An option is passed over if one that implies less gives the same kernels.
    """
    if not (inactive := tuple(one for one in registry.inactive if (one.provider, one.op) == (provider, op))):
        return
    own = replace(registry, kernels=tuple(one for one in registry.kernels if one.op == op), inactive=inactive)
    seen = [set(inactive)]
    for option in sorted(registry.options, key=lambda option: len(option.implies)):
        for value in option.values if option.provider == provider else ():
            changed = configure(own, {option.key: value})
            if set(changed.inactive) not in seen:
                seen.append(set(changed.inactive))
                yield f"{option.key}={value}", changed


def known_to(registry: Registry, options: Options) -> dict[str, str]:
    """Those of `options` whose keys the source knows."""
    keys = {option.key.lower() for option in registry.options}
    return {key: value for key, value in options.items() if _short_key(registry, key).lower() in keys}


def _as_text(options: Options) -> Options:
    for key, value in options.items():
        if not isinstance(value, str):
            raise OpgapError(f"the value of the option {key} must be a string, as in ONNX Runtime, not {value!r}")
    return options


def _short_key(registry: Registry, key: str) -> str:
    """A session's configuration spells `enableInt64` as `ep.webgpuexecutionprovider.enableInt64`."""
    prefix, _, short = key.rpartition(".")
    return short if prefix.lower() in (f"ep.{name}executionprovider" for name in registry.providers) else key


def _find(registry: Registry, key: str, value: str) -> str:
    """The source's own spelling of `key`, if the option may have this value."""
    if not registry.options:
        providers = " or ".join(registry.providers)
        raise OpgapError(f"unknown option {key!r}: {registry.source} tells of no option of {providers}")
    try:
        found = choose("option", _short_key(registry, key), [option.key for option in registry.options])
    except OpgapError as error:
        raise OpgapError(f"{registry.source}: {error}") from error
    for option in registry.options:
        if option.key == found and option.values and value not in option.values:
            raise OpgapError(f"the option {found} is {' or '.join(option.values)}, not {value!r}")
    return found
