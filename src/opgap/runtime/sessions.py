"""This is the session itself. Importing the module imports onnxruntime."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import onnxruntime

from opgap.registry.sources import SourceName
from opgap.runtime import closing, cuda, wheel
from opgap.runtime.models import Model, ModelInput
from opgap.runtime.native.operators import MAKING_SESSION, claimable
from opgap.runtime.report import Report

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
_CPU = "CPUExecutionProvider"
_TRUE = ("1", "true")


class Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """Only its making differs from a stock session's. `opgap.runtime.session` describes the arguments."""

    gaps: Report

    def __init__(
        self,
        model: ModelInput,
        sess_options: Any = None,
        providers: Providers | None = None,
        *,
        replace: Collection[str] = (),
        source: SourceName = None,
    ) -> None:
        self._opgap_model = Model(model)
        self._opgap_choices = sess_options, [replace] if isinstance(replace, str) else replace, source
        self._make(providers)

    def set_providers(self, providers: Providers | None = None, provider_options: Any = None) -> None:
        """The gaps are closed anew, as they depend on the provider's options."""
        if providers and provider_options:
            providers = list(zip(providers, provider_options, strict=True))  # type: ignore[arg-type]
        self._make(providers)

    def get_session_options(self) -> Any:
        options = super().get_session_options()
        self._opgap_model.clear_folder(options)
        return options

    def _make(self, providers: Providers | None) -> None:
        providers = list(providers or dict.fromkeys([cuda.PROVIDER, _CPU]))
        given = dict(one if isinstance(one, tuple) else (one, {}) for one in providers).get(cuda.PROVIDER)
        options = self._opgap_choices[0] or onnxruntime.SessionOptions()
        with self._closed(options, given) as (model, report):
            super().__init__(model, options, providers, enable_fallback=0)
        self.gaps = report
        if given is not None:
            wheel.require_started(self)

    @contextmanager
    def _closed(self, options: Any, provider_options: Mapping[str, Any] | None) -> Iterator[tuple[object, Report]]:
        """Gives the model to load within the block. `provider_options` is None if CUDA is not among the providers."""
        users_options, replace, source = self._opgap_choices
        if provider_options is None:
            yield self._opgap_model.original, Report(notes=(f"Nothing was closed, as {cuda.PROVIDER} is not used.",))
            return
        wheel.require_provider()
        model = self._opgap_model.read()
        prefers_nhwc = str(provider_options.get("prefer_nhwc")).lower() in _TRUE
        result = closing.close(model, wheel.runtime(source), claimable(), replace, prefers_nhwc)
        with MAKING_SESSION, ExitStack() as stack:
            if result.signatures:
                gpu = str(provider_options.get("device_id", 0))
                wheel.prove_operators(gpu)
                if any(signature.depends_on_numbering for signature in result.signatures):
                    wheel.learn_numbering(gpu)
                stack.enter_context(wheel.operators().serving(options, result.signatures))
            loaded: object = self._opgap_model.original
            if result.is_rewritten:
                loaded = self._opgap_model.rewritten(model, options)
            if options is users_options:
                stack.callback(self._opgap_model.clear_folder, options)
            del model  # It may hold gigabytes of weights.
            yield loaded, result.report
