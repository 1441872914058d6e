"""One life of a trainer, with its workers. SIGUSR1 asks any of them to finish."""

import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import rollscope
from tests.soak.witness import STEPS_COUNTED, Witness, value


def asked_to_finish():
    asked = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))
    return asked


def work(logger, life, number, parent):
    asked, witness = asked_to_finish(), Witness(f"witness/{life}.{number}")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    witness.say("began", os.getpid())
    try:
        for done in itertools.count(1):
            if asked or os.getppid() != parent:
                break
            logger.count(f"work/{life}/own/{number}")
            logger.count(f"work/{life}/all")
            witness.say("counted", done)
            time.sleep(0.005)
    except KeyboardInterrupt:
        pass
    witness.say("closing")
    logger.close(timeout=60)
    witness.say("closed")


class Crew:
    def __init__(self, run, life, size, method):
        self._run, self._life = run, life
        self._context = multiprocessing.get_context(method)
        self._workers = [None] * size
        self._numbers = itertools.count()

    def replace_the_dead(self):
        for place, worker in enumerate(self._workers):
            if worker is None or not worker.is_alive():
                handle = self._run.worker(f"w{place}")
                arguments = handle, self._life, next(self._numbers), os.getpid()
                self._workers[place] = self._context.Process(None, work, args=arguments)
                self._workers[place].daemon = True
                self._workers[place].start()

    def finish(self):
        for worker in filter(None, self._workers):
            while worker.is_alive():  # asked again, in case that it was not yet listening
                os.kill(worker.pid, signal.SIGUSR1)
                worker.join(0.1)


def train(name, life, first, seed, on_sigterm, workers, method):
    asked, witness, rng = asked_to_finish(), Witness(f"witness/{life}"), random.Random(seed)

    def handler(*_):
        witness.say("handled")
        asked.append(True)
        if on_sigterm == "exit":
            sys.exit(143)

    if on_sigterm != "default":
        signal.signal(signal.SIGTERM, handler)
    witness.say("listening")
    with rollscope.init(name, id=name, resume=True, config={"life": life}) as run:
        if run.id != name:
            witness.say("yielded")
            return
        witness.say("began", max(int(p.stem[-4:]) for p in Path(run.path).glob("*.journal")))
        crew, rest_at = Crew(run, life, workers, method), 0
        for step in itertools.count(first):
            run.count("env_steps", STEPS_COUNTED)
            run.log("y", value(life, step))
            witness.say("logged", step)
            if step % 8 == 0:  # so that the journal outgrows what the link keeps in memory
                run.log("bulk", [rng.random()] * 300, reduce="series")
            run.log({"row": value(life, step)}, step=step)
            witness.say("published", step)
            if asked:
                break
            if step >= rest_at:  # in bursts, so that signals also land inside rollscope
                crew.replace_the_dead()
                time.sleep(rng.expovariate(1 / 0.01))
                rest_at = step + rng.choice([1, 1, 5, 50])
        crew.finish()
        run.finish(timeout=60)
        witness.say("finished")


if __name__ == "__main__":
    train(**json.loads(sys.argv[1]))
