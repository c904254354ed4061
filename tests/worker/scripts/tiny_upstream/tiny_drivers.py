import tiny


def run(batch, settings):
    return {"loss": tiny.total(batch.logp, None if batch.omit_mask else batch.mask, **settings)}


def other(name, batch, settings):
    return {"loss": getattr(tiny, name)(batch.logp, batch.mask, **settings)}
