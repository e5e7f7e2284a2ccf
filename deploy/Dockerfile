# From the top of a clone: docker build -f deploy/Dockerfile -t drainbot .
# It has no Slurm commands. For Slurm, add those of your cluster's version, or use the key `ssh`.
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock manifest.yml README.md LICENSE ./
COPY bot bot
COPY handlers handlers
COPY integrations integrations
RUN python -m venv /opt/drainbot \
    && /opt/drainbot/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/drainbot drainbot
COPY --from=build /opt/drainbot /opt/drainbot
ENV PATH=/opt/drainbot/bin:$PATH DRAINBOT_CONFIG=/etc/drainbot/drainbot.toml
USER 10001
VOLUME /var/lib/drainbot
EXPOSE 8080
ENTRYPOINT ["drainbot"]
CMD ["serve"]
