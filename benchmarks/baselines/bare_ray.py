"""Start Ray with its usual processes, call one actor that does nothing, and exit."""

from fleet.cluster.start import private_ray, start_embedded


class Idle:
    def call(self) -> None:
        pass


if __name__ == "__main__":
    with private_ray() as scratch:
        import ray

        start_embedded(scratch)
        actor = ray.remote(num_cpus=0)(Idle).remote()
        ray.get(actor.call.remote())  # type: ignore[attr-defined]
        ray.shutdown()
