"""A target builds on this if its provider runs on a device, and so may leave a node to the CPU."""

import re
from collections.abc import Sequence
from itertools import islice

from opgap.audit.models.predict import place
from opgap.conformance.cases import Case
from opgap.conformance.isolation.child import CPU, Message
from opgap.conformance.isolation.process import CrashError, LostError, Process, brief_error
from opgap.conformance.targets.base import Response
from opgap.conformance.targets.ort import OrtTarget, fallback, from_bytes, is_numeric, request_for


class DeviceTarget(OrtTarget):
    device_error: re.Pattern[str]
    """After an error that matches this, the process may be unable to run anything."""
    shares_sessions = True
    """Cases share a model where they can, since starting a CUDA session takes twenty times as long as a case."""

    def exchange(self, process: Process, request: Message) -> Message:
        reply = super().exchange(process, request)
        error = brief_error(reply.get("error", ""))
        if self.device_error.search(error) and self.health_check(process):
            raise CrashError(f"the provider can run nothing after: {error}")
        return reply

    def run_on_cpu(self, case: Case) -> Response:
        return self.run(case, CPU)

    def predicted_placement(self, case: Case) -> str:
        """Returns the worst placement that `opgap model` gives the node, or any node of its body."""
        if not self.registry.providers:
            return "unknown"
        nodes = list(place(self.model_of(case), self.registry, self.provider))
        for node in nodes:
            nodes += node.body
        found = {node.placement.removesuffix("-preferred") for node in nodes}
        return next((one for one in ("none", "unknown", "cpu") if one in found), "gpu")

    def run_batch(self, cases: Sequence[Case]) -> list[Response]:
        if not self.shares_sessions or not self.takes_bytes:
            return super().run_batch(cases)
        settled = self._run_together([case for case in cases if is_numeric(case) and not case.sample.has_subgraph])
        return [settled.get(case) or self.run(case) for case in cases]

    def _run_together(self, cases: Sequence[Case]) -> dict[Case, Response]:
        """Returns only what no other case can have caused: a pass, and a fallback or an error that names the node."""
        if len(cases) < 2:
            return {}
        request = request_for(cases, self.model_of(cases[0]))
        try:
            reply = self.ask_once(request)
        except LostError:
            return {}
        if "outputs" in reply:
            outputs = map(from_bytes, reply["outputs"])
            found = {case: list(islice(outputs, len(case.expected))) for case in cases}
            return {case: Response(outputs=own) for case, own in found.items() if not case.mismatch(own)}
        by_name, settled = dict(zip(request["names"], cases, strict=True)), {}
        blamed = [by_name[name] for name in re.findall(r"'(\w+)'", reply.get("error", "")) if name in by_name]
        if blamed and not self.device_error.search(brief_error(reply["error"])):
            settled[blamed[0]] = self.error_response(blamed[0], reply)
        for name, op, _, where in reply.get("nodes") or ():
            if where != self.ort_name and name in by_name:
                settled[by_name[name]] = fallback([op])
        if blamed or settled:
            return settled | self._run_together([case for case in cases if case not in blamed and case not in settled])
        return self._run_together(cases[: len(cases) // 2]) | self._run_together(cases[len(cases) // 2 :])
