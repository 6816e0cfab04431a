FROM node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
COPY workers workers
RUN npm run build && npm prune --omit=dev --ignore-scripts && mkdir state

FROM node:24-slim
WORKDIR /opt/brokerscope
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY --from=build --chown=1000:1000 /build/state /var/lib/brokerscope
RUN ln -s /opt/brokerscope/dist/src/main.js /usr/local/bin/brokerscope

# On arm64, glibc 2.43 backs malloc with huge pages, which costs about 30 MiB beside a large broker.
ENV GLIBC_TUNABLES=glibc.malloc.hugetlb=0
# The gateway writes nowhere else, so the root file system can be read-only.
ENV STATE_DIRECTORY=/var/lib/brokerscope
VOLUME /var/lib/brokerscope
USER 1000:1000
EXPOSE 9464
# Replace this check if server.listen has another port, or if server.tls is set.
HEALTHCHECK CMD ["node", "-e", "http.get('http://127.0.0.1:9464/healthz', (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))"]
ENTRYPOINT ["brokerscope"]
CMD ["run"]
