# NOT RUN: this image has never been built by the project. See docs/deployment.md.
# From the repository's root:  docker build -f deploy/Dockerfile -t rolesql .

FROM python:3.12-slim AS build
# Add `embedded` to run the model in this container, which brings torch.
ARG EXTRAS=postgres,mysql,trino
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY policy policy
COPY assistant assistant
COPY evolve evolve
RUN python -m venv /opt/rolesql && /opt/rolesql/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.12-slim
# For skills. The container must also allow user namespaces: see docs/skills.md.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap libseccomp2 && rm -rf /var/lib/apt/lists/*
RUN useradd --system --uid 10001 rolesql && install -d -o rolesql /cache
COPY --from=build /opt/rolesql /opt/rolesql
ENV PATH=/opt/rolesql/bin:$PATH XDG_CACHE_HOME=/cache
USER 10001
WORKDIR /etc/rolesql
EXPOSE 50051 9464
ENTRYPOINT ["rolesql"]
# Refuses to start unless rolesql.yaml has an `identity` section.
CMD ["serve", "--listen", "0.0.0.0:50051", "--metrics", "0.0.0.0:9464"]
