"""A random history of jobs that are large enough to have a spare checked ahead for them."""

from tests.simulation.job_history import JobHistory


class LargeJobHistory(JobHistory):
    JOB_SIZES = (4, 4, 4, 1)

    def __init__(self, folder, seed):
        super().__init__(folder, seed)
        for cluster in self.each_cluster():
            cluster.check_seconds = self.dice.choice([0, 1.5, 20])

    def _choose_site(self):
        site = super()._choose_site()
        site["cluster"]["spares"] = "gpu[05-06]"
        site["cluster"]["checks"] = [{"name": "nhc", "command": "nhc", "quick": True}]
        return site | {"max_restarts": 5}

    def _choose_job(self, marker):
        restarts = {"handshake": f"restart=5 heartbeat={marker}.log stall=1m"}
        return super()._choose_job(marker) | self.dice.choice([{}, restarts, restarts])

    def _weights(self):
        return super()._weights() | {self.fail_job: 10, self.silence: 5, self.mend_node: 3}

    async def calm_down(self):
        for cluster in self.each_cluster():
            cluster.check_seconds = 0
        await super().calm_down()

    async def begin(self):
        # The spares are parked and checked first, or the job would land on them.
        await self.world.wait("30s")
        await self.start_job()
        await self._let_the_bot_look()
