FROM node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/build.js /opt/brokerscope

FROM node:24-slim
COPY --from=build /opt/brokerscope /opt/brokerscope
COPY deploy/docker/entrypoint.sh /opt/brokerscope/bin/entrypoint
# Docker gives a `--user` without a group the group 0, so any such user can write to a new volume.
RUN ln -s /usr/local /opt/brokerscope/node \
  && ln -s /opt/brokerscope/bin/brokerscope /usr/local/bin/brokerscope \
  && install -d -o 1000 -g 0 -m 770 /var/lib/brokerscope
WORKDIR /opt/brokerscope

# The gateway writes only to its state directory, so the root file system can be read-only.
ENV STATE_DIRECTORY=/var/lib/brokerscope container=oci
VOLUME /var/lib/brokerscope
USER 1000:1000
EXPOSE 9464
# Replace this check if the configuration file sets another port in server.listen, or sets server.tls.
HEALTHCHECK CMD ["node", "-e", "http.get(`http://127.0.0.1:${process.env.BROKERSCOPE_LISTEN?.split(':').pop() || 9464}/healthz`, (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))"]
ENTRYPOINT ["/opt/brokerscope/bin/entrypoint"]
CMD ["run"]
