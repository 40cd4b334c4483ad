# `make flink-jars` fetches what the test cluster runs on. Needs Java 25 and Maven.
FLINK_VERSION := 2.0.1
FLINK_CACHE := .cache/flink
FLINK_PIP ?= $(BIN)/python -m pip

.PHONY: flink-jars
flink-jars: $(FLINK_CACHE)/lib/flink-dist-$(FLINK_VERSION).jar $(FLINK_CACHE)/job-server.jar

# Flink's own Python package carries the jars of its binary distribution.
$(FLINK_CACHE)/lib/flink-dist-$(FLINK_VERSION).jar:
	rm -rf $(FLINK_CACHE)/package $(@D)
	$(FLINK_PIP) install --quiet --no-deps --target $(FLINK_CACHE)/package \
		apache-flink-libraries==$(FLINK_VERSION)
	mkdir -p $(@D)
	mv $(FLINK_CACHE)/package/pyflink/lib/log4j-*.jar $(FLINK_CACHE)/package/pyflink/lib/$(@F) $(@D)
	rm -rf $(FLINK_CACHE)/package

$(FLINK_CACHE)/job-server.jar: tests/flink/pom.xml tests/flink/java/ServerFactory.java
	mvn --batch-mode --quiet --file $< package
	mv $(FLINK_CACHE)/build/job-server.jar $@
	rm -rf $(FLINK_CACHE)/build
